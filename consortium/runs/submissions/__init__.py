"""From a vendor's request to its runs: terms, quota, holds and completion."""
