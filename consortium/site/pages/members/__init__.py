"""The pages on which members propose and vote."""
