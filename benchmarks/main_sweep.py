"""Run the main sweep with ten seeds, score each prediction and each chosen rate, and draw the README's figure.

Give a folder to keep the stores and the figure in. Without one, they are thrown away.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import sweep_tool

SWEEP = Path(__file__).parents[1] / "sweeps/quant_scaling.yaml"
SEEDS = range(20, 30)
TARGET = ["~target", "~budget", "name=rates", "model=50k", "tokens=3M", "bits=4"]


def loss_at_nearby_rates(seed, rate):
    """Train the target at the rates on either side of the chosen one, on the grid's ladder. Return the lower loss."""
    place = math.log2(rate / 0.008)
    rates = [0.008 * 2**step for step in (math.ceil(place) - 1, math.floor(place) + 1)]
    return sweep_tool.launch(SWEEP, [*TARGET, f"seed={seed}", f"lr={rates[0]},{rates[1]}"]).val_loss.min()


def scores(seed):
    began = time.perf_counter()
    runs = sweep_tool.launch(SWEEP, [f"seed={seed}"])
    seconds = time.perf_counter() - began
    command = [sys.executable, "-m", "sweep_tool", "fit", SWEEP, f"seed={seed}", "--json"]
    law = json.loads(subprocess.check_output(command))
    (target,) = law["confirmations"]
    efficiency, observed, rate = law["params"]["eff"], target["observed"], target["recipe"]["lr"]
    found = {name: target[name] for name in ("predicted", "low", "high", "observed")}
    found |= {
        "error": abs(target["predicted"] / observed - 1),
        "inside": target["low"] <= observed <= target["high"],
        "bits_in_order": efficiency["4"] <= efficiency["8"] <= efficiency["16"],
        "lr": rate,
        "above_best_rate": max(0, observed / loss_at_nearby_rates(seed, rate) - 1),
        "runs": len(runs) - 1,
        "warnings": len(law["warnings"]),
        "seconds": seconds,
    }
    print(f"seed {seed}: " + ", ".join(f"{name} {value:.4g}" for name, value in found.items()), flush=True)
    return found


def draw(found, path):
    figure = Figure((8, 3), layout="constrained")
    axes = figure.subplots()
    errors = [found.predicted - found.low, found.high - found.predicted]
    axes.errorbar(found.index, found.predicted, errors, fmt="o", capsize=4, label="predicted, with its 95% interval")
    axes.scatter(found.index, found.observed, 40, "k", marker="x", zorder=3, label="then trained, at the chosen rate")
    axes.set(xlabel="Seed", ylabel="The target's validation loss", xticks=found.index)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(path, dpi=130)


def main(folder):
    rows = {}
    for seed in SEEDS:
        os.environ["SWEEP_STORE"] = str(folder / f"s{seed}")
        rows[seed] = scores(seed)
    found = pd.DataFrame(rows).T.astype(float)
    print(
        f"{found.inside.sum():.0f} of {len(found)} inside; mean error {found.error.mean():.2%}; bits in order on "
        f"{found.bits_in_order.sum():.0f}; at most {found.above_best_rate.max():.2%} above the best rate's loss"
    )
    draw(found, folder / "prediction.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1] if sys.argv[1:] else temporary).resolve())
