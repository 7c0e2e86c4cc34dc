"""Review, publication, signatures, audits and corrections."""
