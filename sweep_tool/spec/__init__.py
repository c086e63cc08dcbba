"""From YAML, conf/ and overrides to a `Sweep`. Start at `sweep.py`."""
