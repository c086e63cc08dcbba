"""Sweeps whose runs look up a published loss instead of training, and a stand-in for the launcher that is quicker."""

import json
from pathlib import Path

import pandas as pd
from memory import Memory, drive

from sweep_tool.choose.registry import make_plan

TRAINER = """
import json, os
config = json.load(open(os.environ["SWEEP_CONFIG"]))
loss = json.load(open("losses.json"))[config["key"]]
open(os.environ["SWEEP_METRICS"], "w").write(json.dumps({"loss": loss}))
"""


def _point(run):
    return {"n_params": float(run["N"]), "tokens": float(run["D"])} | ({"bits": run["bits"]} if "bits" in run else {})


def write_target_sweep(folder, pool, targets, share, *, parallel=1, **sections):
    """Write a sweep that may spend a share of the pool's compute on predicting the targets."""
    runs = pool.to_dict("records")
    sweep = {
        "trainer": {"command": ["${python}", "-S", "train.py"], "flags": "none"},
        "cases": [_point(run) | {"key": str(number)} for number, run in enumerate(runs)],
        "target": {"at": list(map(_point, targets.to_dict("records"))), "parallel": parallel},
        "budget": {"flops": share * (6.0 * pool.N * pool.D).sum()},
        "metric": "loss",
        **sections,
    }
    Path(folder, "train.py").write_text(TRAINER)
    Path(folder, "losses.json").write_text(json.dumps({str(number): run["loss"] for number, run in enumerate(runs)}))
    Path(folder, "replay.yaml").write_text(json.dumps(sweep))
    return Path(folder, "replay.yaml")


def in_memory(file):
    """Return the rows that were trained, and the prediction of the targets. There is no store and no process."""
    losses = json.loads(file.with_name("losses.json").read_text())
    _, last = drive(make_plan(file), Memory(lambda args: losses[args["key"]]), at_once=1)
    predicted = pd.DataFrame(forecast.as_json() for forecast in last.prediction.forecasts())
    return pd.DataFrame(member.params for member in last.members), predicted.rename(columns={"predicted": "loss"})


def quest_runs(tables):
    """Return the lowest loss at each size, budget and bit width."""
    runs = pd.read_csv(tables / "quest.csv")
    runs = runs[runs.group.str.fullmatch(r"P\d+")]
    runs = runs.assign(bits=runs.w_bits).groupby(["N", "D", "bits"], as_index=False).loss.min()
    return runs.assign(C=6.0 * runs.N * runs.D)
