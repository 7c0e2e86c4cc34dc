"""The pages on which a model is submitted, reviewed and launched."""
