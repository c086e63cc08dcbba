"""Reading anyone's table of runs from a file. Start at `files.py`."""
