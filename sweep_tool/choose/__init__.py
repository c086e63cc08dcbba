"""From a `Plan` and a `Ledger` to a `Decision`. Start at `decide.py`."""
