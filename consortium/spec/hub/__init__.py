"""What the server and a worker must judge alike of the Hub and of its models."""
