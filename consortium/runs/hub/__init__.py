"""Finding a model on the Hub, and pinning it to a commit."""
