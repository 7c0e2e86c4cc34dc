"""Whether a device can be trusted to run the protocol."""
