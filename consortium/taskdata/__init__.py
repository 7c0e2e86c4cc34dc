"""From a definition and its data to frozen items, and the checks on them. No Django."""
