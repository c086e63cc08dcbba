"""Let `target` choose whole recipes, in made-up worlds and in published tables, and time its work on large sweeps.

Name some of `speed`, `worlds`, `edges` and `tables` to run only those.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np
import pandas as pd
from memory import Memory
from recipes import SWEEP, step_law_scores, task_r_squared, world_scores
from stability import scanbench_scores
from tasks import VARIABLES
from worlds import EDGE_WORLDS, WORLDS, own_form

from sweep_tool.choose.registry import make_plan

TABLES = Path(os.environ.get("SWEEP_TEST_DATA", Path(__file__).parents[2] / "shared")) / "tables"
SEEDS = (1, 2, 3)
TRAINER = r"""
awk -v n=$1 -v d=$2 -v lr=$3 'BEGIN {
    print "loss", (1.7 + 400 / n^0.34 + 410 / d^0.28) * (1 + 0.01 * log(lr * sqrt(n) / 10)^2)
}'
"""


def time_a_pick(folder):
    """Time the looks at 100,000 candidates that end in a pick, against planning those candidates."""
    grid = {
        "n_params": np.geomspace(3e7, 1e9, 20).round().tolist(),
        "tokens": np.geomspace(1e9, 3e10, 20).round().tolist(),
        "lr": {"log": [2.5e-4, 1.6e-2], "n": 10},
        "batch_size": [64, 128, 256, 512, 1024],
        "weight_decay": [0.01, 0.03, 0.06, 0.1, 0.3],
    }
    file = folder / "many.yaml"
    file.write_text(json.dumps(SWEEP | {"grid": grid, "target": {"at": {"flops": 1e22}}}))
    began = time.perf_counter()
    plan = make_plan(file)
    planning = time.perf_counter() - began
    history, seconds = Memory(own_form), []
    for _ in range(14):
        began = time.perf_counter()
        expansion = history.decide(plan, looks_ahead=True)
        seconds.append(time.perf_counter() - began)
        history.choices.update(expansion.choices)
        for member in expansion.members:
            history.queued[member.run.id] = member
            history.losses[member.run.id] = own_form(member.params)
    assert expansion.prediction.forecasts(), "no pick rested on a fit"
    print(f"a pick among 100,000: {max(seconds):.1f} s at most, {max(seconds) / planning:.2f}x the time to plan them")


def time_status(folder):
    """Time `status` of a sweep with a target that has finished 600 of its 1,200 candidates, against a grid of 600."""
    (folder / "train.sh").write_text(TRAINER)
    plain = {
        "trainer": {
            "command": ["sh", "train.sh", "${n_params}", "${tokens}", "${lr}"],
            "args": {},
            "metrics": {"patterns": [r"loss (?P<loss>\S+)"]},
        },
        "grid": {
            "n_params": {"log": [1e7, 1e9], "n": 10},
            "tokens": {"log": [1e9, 1e11], "n": 10},
            "lr": {"start": 2.5e-4, "factor": 2, "n": 6},
        },
        "metric": "loss",
    }
    chosen = {"fit": {"variables": ["lr"]}, "target": {"at": {"flops": 1e23}}, "budget": {"runs": 600}}
    chosen["grid"] = plain["grid"] | {"lr": {"start": 2.5e-4, "factor": 2, "n": 12}}
    (folder / "plain.yaml").write_text(json.dumps(plain))
    (folder / "chosen.yaml").write_text(json.dumps(plain | chosen))

    def seconds(*words):
        began = time.perf_counter()
        subprocess.run([sys.executable, "-m", "sweep_tool", *words], cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - began

    seconds("launch", "plain.yaml", "--wait")
    first = seconds("status", "chosen.yaml")
    grid, later = np.median([[seconds("status", f"{name}.yaml") for name in ("plain", "chosen")] for _ in range(5)], 0)
    print(f"status of 600 runs: {later:.2f} s, {later / grid:.2f}x a plain grid's; {first / grid:.1f}x after a change")


def speed(folder):
    time_status(folder)
    time_a_pick(folder)


def worlds(folder):
    found = {(name, seed): world_scores(folder, world, seed) for name, world in WORLDS.items() for seed in SEEDS}
    print(pd.DataFrame(found).T.to_string(float_format="{:.4f}".format), flush=True)


def edges(folder):
    """A loss of NaN is a recipe that diverges."""
    for name, world in EDGE_WORLDS.items():
        found = pd.DataFrame(world_scores(folder, world, seed) for seed in range(10))
        print(f"A world {name}:\n{found.to_string(float_format='{:.4f}'.format)}", flush=True)


def tables(folder):
    if not TABLES.exists():
        print("skipped: $SWEEP_TEST_DATA has no tables")
        return
    print("ScAn-Bench:", {name: round(float(value), 4) for name, value in scanbench_scores(TABLES).items()})
    found = step_law_scores(folder, TABLES)
    print(f"Step Law at 3%: {found['above_best']:.2%} above the best loss, from {found['runs']} runs")
    for share in (0.01, 0.05):
        found = pd.DataFrame({task: task_r_squared(folder, TABLES, task, share) for task in VARIABLES}).T
        print(f"At {share:.0%}, the mean R-squared is {found.r_squared.mean():.3f}\n{found.round(3)}", flush=True)


if __name__ == "__main__":
    for part in (speed, worlds, edges, tables):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as temporary:
                part(Path(temporary))
