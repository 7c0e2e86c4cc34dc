"""Hub intake, submissions, runs, attempts and leases."""
