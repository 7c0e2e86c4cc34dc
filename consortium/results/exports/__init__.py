"""A result in the forms that others take away: in full, by item, or as a citation."""
