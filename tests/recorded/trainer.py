"""Stands in for torch_llama and llama_eval, and reports the loss that a real run with the same settings reached.

Its first argument is one of the tables beside it. If an example needs a run that is not there, launch it for real and
add the row.
"""

import csv
import json
import math
import os
import sys
from pathlib import Path


def matches(recorded, given):
    if isinstance(given, int | float) and recorded:
        return math.isclose(float(recorded), given)
    return recorded == (given or "")


def loss_of(args, table):
    for row in table:
        if all(matches(row[name], args.get(name)) for name in row.keys() - {"val_loss"}):
            return float(row["val_loss"])
    sys.exit(f"no run with these settings was recorded: {args}")


args = json.loads(Path(os.environ["SWEEP_CONFIG"]).read_text())
if "checkpoint" in args:
    args = json.loads(Path(args["checkpoint"], "args.json").read_text()) | args
Path(os.environ["SWEEP_RUN_DIR"], "args.json").write_text(json.dumps(args))
loss = loss_of(args, list(csv.DictReader(Path(__file__).with_name(sys.argv[1]).read_text().splitlines())))
Path(os.environ["SWEEP_METRICS"]).write_text(json.dumps({"step": args["steps"], "val_loss": loss}) + "\n")
