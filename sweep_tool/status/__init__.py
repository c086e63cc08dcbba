"""A sweep's rows, each with the state of its run."""
