"""`target`: choosing the runs that best predict the big run, and settling its recipe."""
