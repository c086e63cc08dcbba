"""Run the main sweep with three seeds, score each prediction, and draw the README's figure.

Give a folder to keep the three stores and the figure in. Without one, they are thrown away.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import sweep_tool

SWEEP = Path(__file__).parents[1] / "sweeps/quant_scaling.yaml"
COLOURS = {4: "tab:blue", 8: "tab:orange", 16: "tab:green"}


def draw(axes, runs, law, target):
    flops = 6.0 * runs.n_params * runs.tokens
    for bits, colour in COLOURS.items():
        axes.scatter(flops[runs.bits == bits], runs.val_loss[runs.bits == bits], 18, colour, label=f"{bits}-bit runs")
    at = 6 * target["n_params"] * target["tokens"]
    line = law.allocate(np.geomspace(flops.min(), 1.4 * at, 20), bits=4)
    axes.plot(line.flops, line.loss, color=COLOURS[4], linewidth=1, label="4-bit law, at the best size")
    errors = [[target["predicted"] - target["low"]], [target["high"] - target["predicted"]]]
    axes.errorbar(at, target["predicted"], errors, fmt="_", color="tab:red", capsize=4, label="predicted, 95%")
    axes.scatter(at, target["observed"], 30, "k", marker="x", zorder=3, label="then trained")
    axes.set(xscale="log", xlabel="Compute of one run (FLOPs)")
    axes.spines[["top", "right"]].set_visible(False)


def main(folder):
    figure = Figure((11, 3.4), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    for seed, axes in enumerate(panels):
        os.environ["SWEEP_STORE"] = str(folder / f"s{seed}")
        began = time.perf_counter()
        runs = sweep_tool.launch(SWEEP, [f"seed={seed}"])
        seconds = time.perf_counter() - began
        law = sweep_tool.fit(runs, "auto")
        (target,) = confirmations(seed)
        fitted = runs[runs.best & ~runs.confirmation]
        ratio = target["n_params"] * target["tokens"] / (1.0 * fitted.n_params * fitted.tokens).max()
        print(
            f"seed {seed}: predicted {target['predicted']:.3f} ({target['low']:.3f} to {target['high']:.3f}), observed "
            f"{target['observed']:.3f}, error {abs(target['predicted'] / target['observed'] - 1):.1%}; {len(fitted)} "
            f"points in {len(runs) - 1} runs, {ratio:.1f}x beyond them; {len(law.warnings)} warnings; {seconds:.0f} s"
        )
        draw(axes, fitted, law, target)
        axes.set_title(f"Seed {seed}: predicted {target['predicted']:.3f}, observed {target['observed']:.3f}", size=10)
    panels[0].set_ylabel("Validation loss")
    panels[-1].legend(frameon=False, fontsize=8)
    figure.savefig(folder / "prediction.png", dpi=130)


def confirmations(seed):
    command = [sys.executable, "-m", "sweep_tool", "fit", SWEEP, f"seed={seed}", "--json"]
    return json.loads(subprocess.check_output(command))["confirmations"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1] if sys.argv[1:] else temporary).resolve())
