"""Inject faults into a running consortium, and check that none of them changes an outcome."""
