"""Executors get workers started, and find out what has become of them."""
