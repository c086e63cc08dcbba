"""`branch`: runs that share their common start."""
