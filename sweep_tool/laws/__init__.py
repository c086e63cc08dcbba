"""Scaling laws fitted to a DataFrame. Knows nothing of sweeps."""
