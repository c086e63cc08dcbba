"""Stands in for torch_llama, and reports the loss that a real run with the same settings reached.

example_losses.csv has those runs. If an example needs another, launch it for real and add the row.
"""

import csv
import json
import math
import os
import sys
from pathlib import Path

args = json.loads(Path(os.environ["SWEEP_CONFIG"]).read_text())
for row in csv.DictReader(Path(__file__).with_name("example_losses.csv").read_text().splitlines()):
    has_same_numbers = all(math.isclose(float(row[name]), args[name]) for name in ("n_params", "steps", "lr"))
    if has_same_numbers and row["schedule"] == args["schedule"]:
        line = {"step": args["steps"], "val_loss": float(row["val_loss"])}
        Path(os.environ["SWEEP_METRICS"]).write_text(json.dumps(line) + "\n")
        break
else:
    sys.exit(f"no run with these settings was recorded: {args}")
