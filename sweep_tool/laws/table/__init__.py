"""From a DataFrame to observations: columns, units, seeds, and what is left out. Start at `reading.py`."""
