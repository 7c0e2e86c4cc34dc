"""For a model that mixes tokens only by attention: many texts in one row, without padding."""
