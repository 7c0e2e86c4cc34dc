"""Rankings and statistics, derived from published results and imported tables."""
