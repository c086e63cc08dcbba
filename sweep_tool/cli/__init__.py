"""The command line: parses, calls the same functions as api.py, and prints."""
