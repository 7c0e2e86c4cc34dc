"""Ratios, intervals, agreement, links and estimates. No Django, no torch."""
