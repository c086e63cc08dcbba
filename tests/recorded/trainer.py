"""Stands in for torch_llama and llama_eval, and reports the loss that a real run with the same settings reached.

Its first argument is one of the tables beside it. If an example needs a run that is not there, launch it for real and
add the row. Only a rate between two that were recorded, such as a target's, is interpolated.
"""

import csv
import json
import math
import os
import sys
from itertools import pairwise
from pathlib import Path


def matches(recorded, given):
    if isinstance(given, int | float) and recorded:
        return math.isclose(float(recorded), given)
    return recorded == (given or "")


def loss_of(args, table):
    names = table[0].keys() - {"lr", "val_loss"}
    rows = [row for row in table if all(matches(row[name], args.get(name)) for name in names)]
    for row in rows:
        if "lr" not in row or matches(row["lr"], args["lr"]):
            return float(row["val_loss"])
    by_rate = sorted((float(row["lr"]), float(row["val_loss"])) for row in rows)
    for (low, at_low), (high, at_high) in pairwise(by_rate):
        if low < args["lr"] < high <= 2 * low:
            return at_low + (at_high - at_low) * math.log(args["lr"] / low) / math.log(high / low)
    sys.exit(f"no run with these settings was recorded: {args}")


args = json.loads(Path(os.environ["SWEEP_CONFIG"]).read_text())
if "checkpoint" in args:
    args = json.loads(Path(args["checkpoint"], "args.json").read_text()) | args
Path(os.environ["SWEEP_RUN_DIR"], "args.json").write_text(json.dumps(args))
loss = loss_of(args, list(csv.DictReader(Path(__file__).with_name(sys.argv[1]).read_text().splitlines())))
Path(os.environ["SWEEP_METRICS"]).write_text(json.dumps({"step": args["steps"], "val_loss": loss}) + "\n")
