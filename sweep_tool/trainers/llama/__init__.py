"""What the PyTorch and JAX trainers share, free of either framework."""
