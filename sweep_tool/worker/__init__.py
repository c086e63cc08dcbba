"""Workers claim runs, hold them on a lease, and ask the strategy for more."""
