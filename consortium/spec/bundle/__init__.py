"""A result's signed file of evidence, and the unsigned one of a vendor's own run."""
