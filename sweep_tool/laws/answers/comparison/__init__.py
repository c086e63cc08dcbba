"""Is one recipe better than another, by how much, and does the gain last? Start at `compare.py`."""
