"""Which run goes to which device next, and when each will finish."""
