"""What an attempt really received, and what a result therefore comes from."""
