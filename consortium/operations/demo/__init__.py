"""A whole consortium on one machine, with real training and real votes, in miniature."""
