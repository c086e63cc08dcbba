"""Replays Step Law's 17 learning-rate grids (Li et al. 2025) through the real launcher, with `tune`."""

import json
import os
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import sweep_tool

TABLE = Path(os.environ.get("SWEEP_TEST_DATA", Path(__file__).parents[2] / "shared")) / "tables/steplaw.csv"
TRAINER = """
import json, os
config = json.load(open(os.environ["SWEEP_CONFIG"]))
loss = json.load(open("losses.json"))["{n_params} {tokens} {lr}".format(**config)]
open(os.environ["SWEEP_METRICS"], "w").write(json.dumps({"loss": loss}))
"""

if not TABLE.exists():
    sys.exit(print("skipped: $SWEEP_TEST_DATA has no tables"))
runs = pd.read_csv(TABLE)
runs["lr"] = [float(f"{rate:.3g}") for rate in 2 ** (np.round(2 * np.log2(runs.lr)) / 2)]  # it spells some rates twice
best_batch = runs.loc[runs.groupby(["N", "D"]).loss.idxmin(), ["N", "D", "batch_tokens"]]
grid = runs.merge(best_batch)
sweep = {
    "trainer": {"command": ["${python}", "-S", "train.py"], "flags": "none"},
    "cases": [
        {"n_params": int(n), "tokens": int(d), "rates": sorted(cell.lr)} for (n, d), cell in grid.groupby(["N", "D"])
    ],
    "tune": {"lr": {"values": sorted(set(grid.lr))}},
    "where": ["lr in rates"],
    "metric": "loss",
}


def replay(*, predict):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        Path(folder, "train.py").write_text(TRAINER)
        Path(folder, "losses.json").write_text(json.dumps({f"{r.N} {r.D} {r.lr}": r.loss for r in grid.itertuples()}))
        Path(folder, "replay.yaml").write_text(json.dumps(sweep))
        return sweep_tool.launch(Path(folder, "replay.yaml"), [f"tune.lr.predict={predict}"])


for predict in ("false", "true"):
    tried = replay(predict=predict)
    found = tried[tried.best].set_index(["n_params", "tokens"]).loss.sort_index().to_numpy()
    excess = found / grid.groupby(["N", "D"]).loss.min().to_numpy() - 1
    share = (tried.n_params * 1.0 * tried.tokens).sum() / (grid.N * 1.0 * grid.D).sum()
    print(f"predict: {predict}")
    print(f"  {len(tried)} of {len(grid)} runs, {share:.1%} of the grid's FLOPs")
    print(f"  the best rate at {(excess == 0).sum()} of {len(excess)} points")
    print(f"  mean excess loss {excess.mean():.4%}")
