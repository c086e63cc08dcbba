"""Scaling laws fitted to a DataFrame. Knows nothing of sweeps.

Start at `fitting.py`. A fit passes through the folders in this order: `table/` reads the runs, `model/` says what the
law is, `solver/` finds its parameters, `uncertainty/` says how far to trust them, and `answers/` uses them.
"""
