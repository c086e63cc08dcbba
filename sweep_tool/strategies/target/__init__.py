"""`target`: choose the runs that best predict a big one, within a budget."""
