"""Frozen tasks, protocols and suite versions."""
