"""Panels, and the links that they make between suite versions."""
