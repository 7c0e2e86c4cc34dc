"""`evaluate` and `reproduce`: running the protocol by hand, with no queue."""
