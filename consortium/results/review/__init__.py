"""From a finished submission to publication, and all that can unmake a result."""
