"""The consortium's server: members, suites, runs, results and the public site."""
