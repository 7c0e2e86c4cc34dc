"""What the pages of boards are made of."""
