"""The laws of the loss. `law.py` says what one declares, and `general.py` is the one that takes any variable."""
