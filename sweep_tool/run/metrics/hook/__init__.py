"""A folder for a trainer's PYTHONPATH."""
