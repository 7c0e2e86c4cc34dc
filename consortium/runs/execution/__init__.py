"""Workers at work: their attempts, their failures, and the checks on their reports."""
