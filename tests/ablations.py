"""Ablations in made-up worlds and on published tables, and how their verdicts are scored."""

import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
from memory import Memory, drive
from recipes import with_noise
from worlds import true_loss

import sweep_tool
from sweep_tool.choose.registry import make_plan

BUDGET = 2e20
TARGET = {"n_params": 9e9, "tokens": 185e9}  # 50 times that
GRID = {
    "arm": ["base", "new"],
    "n_params": [2e7, 4e7, 8e7, 1.6e8, 3.2e8, 6.4e8],
    "tokens": [5e8, 1e9, 2e9, 4e9, 8e9, 1.6e10],
    "seed": [0, 1, 2, 3, 4, 5],
}
SWEEP = {
    "trainer": {"command": ["train"]},
    "grid": GRID,
    "fit": {"compare": "arm"},
    "target": {"at": TARGET, "parallel": 2},
    "budget": {"flops": BUDGET},
    "metric": "loss",
}


def _world(of_new):
    def loss(run):
        size, tokens = run["n_params"], run["tokens"]
        shared = 1 + 0.004 * np.sin(2 * np.log(size)) * np.cos(np.log(tokens))  # which the law cannot fit
        return shared * (true_loss(size, tokens) if run["arm"] == "base" else of_new(size, tokens))

    return loss


WORLDS = {
    "no effect": _world(true_loss),
    "a gain that reverses": _world(lambda N, D: true_loss(N, D) * (1.004 + 0.0018 * np.log(6 * N * D / 1e22))),
    "1.3 times the compute": _world(lambda N, D: true_loss(N * 1.3**0.5, D * 1.3**0.5)),
}


def play(folder, world, seed, memory=None, **changes):
    """Return the runs that were trained, and the differences at the target."""
    file = Path(folder, "ablation.yaml")
    file.write_text(json.dumps(SWEEP | changes))
    _, last = drive(make_plan(file), memory or Memory(with_noise(world, seed)))
    (differences,) = last.prediction.differences()
    return pd.DataFrame(each.params for each in last.members), differences


def trial(folder, world, seed):
    runs, (found,) = play(folder, world, seed)
    return {"verdict": found["verdict"], "runs": len(runs), "flops": (6.0 * runs.n_params * runs.tokens).sum()}


def by_full_grid(world, seed, *, sizes, seeds):
    """Return the verdict of a grid over the smallest few sizes and lengths, and its FLOPs."""
    axes = GRID | {"n_params": GRID["n_params"][:sizes], "tokens": GRID["tokens"][:sizes], "seed": range(seeds)}
    runs = pd.DataFrame(itertools.product(*axes.values()), columns=list(axes))
    runs["loss"] = list(map(with_noise(world, seed), runs.to_dict("records")))
    found = sweep_tool.fit(runs, compare="arm", draws=10)
    return {"verdict": found.difference(**TARGET).verdict.item(), "flops": (6.0 * runs.n_params * runs.tokens).sum()}


def published_scores(tables):
    """Hold out each table's largest runs. Score their differences, and the plain mean of the paired ones."""
    optimizers, gadre, quartet = (pd.read_csv(tables / f"{name}.csv") for name in ("optimizers", "gadre", "quartet"))
    studies = {
        "optimizers": (optimizers.rename(columns={"optimizer": "arm"}), "adamw", 1e9),
        "gadre": (gadre.rename(columns={"train_set": "arm"}), "c4_original", 1e9),
        "quartet": (quartet.assign(arm=quartet.forward + "/" + quartet.backward), "BF16/BF16", 2e8),
    }
    found = {}
    for name, (table, reference, cut) in studies.items():
        table = table[["arm", "N", "D", "loss"]]
        law = sweep_tool.fit(table[cut > table.N], compare="arm", reference=reference, draws=10)
        losses = table.pivot_table("loss", ["N", "D"], "arm")
        paired = (losses.div(losses.pop(reference), axis=0) - 1).stack().dropna().rename("observed").reset_index()
        means = paired[cut > paired.N].groupby("arm")["observed"].mean()
        large = paired[cut < paired.N].assign(mean=paired.arm.map(means))
        sizes = large[["N", "D"]].drop_duplicates()
        answers = law.difference(sizes.N, sizes.D).rename(columns={"n_params": "N", "tokens": "D"})
        both = large.astype({"N": float, "D": float}).merge(answers, on=["arm", "N", "D"])
        found[name] = {
            "pairs": len(both),
            "error": (both.difference - both.observed).abs().mean(),
            "of_the_mean": (both["mean"] - both.observed).abs().mean(),
            "coverage": both.observed.between(both.low, both.high).mean(),
            "half_width": (both.high - both.low).mean() / 2,
        }
    return pd.DataFrame(found).T
