"""What the server, the workers and outside auditors must agree on. No Django, no torch."""
