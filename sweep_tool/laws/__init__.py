"""Scaling laws fitted to a DataFrame. Knows nothing of sweeps.

Start at `fitting.py`. Each law is a file in `forms/` that follows `law.py` and has a line in `catalogue.py`.
"""
