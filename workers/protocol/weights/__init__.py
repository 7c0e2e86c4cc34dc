"""A model's weights: how they are stored, multiplied, and given an adapter."""
