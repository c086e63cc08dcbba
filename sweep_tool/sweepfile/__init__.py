"""From YAML, conf/, overrides and W&B files to a checked `Sweep`."""
