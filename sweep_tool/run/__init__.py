"""A worker: it claims runs, looks after their trainers, and asks for more. Start at `worker.py`."""
