"""The rules by which a worker stops a run before its end."""
