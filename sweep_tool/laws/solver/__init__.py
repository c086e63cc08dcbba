"""Finding the best parameters of a law, and drawing others that fit about as well. Start at `optimum.py`."""
