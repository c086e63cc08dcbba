"""From a `Sweep` to its points and their runs. Nothing here writes."""
