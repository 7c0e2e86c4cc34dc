"""Private estimates from a few items."""
