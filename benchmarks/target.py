"""Replay published surfaces through the real launcher with `target`, and score its prediction of the largest runs."""

import itertools
import json
import os
import sys
import tempfile
import time
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np
import pandas as pd
from memory import Memory
from replay import quest_runs, through_the_launcher, write_target_sweep
from surfaces import benchmark_surfaces, large, other_surfaces, score, split

import sweep_tool
from sweep_tool.strategies.registry import load_design

TABLES = Path(os.environ.get("SWEEP_TEST_DATA", Path(__file__).parents[2] / "shared")) / "tables"
SHARES = (0.01, 0.03, 0.1)
ORDERS = 20  # random ones, for each surface
FORMULA = {
    "law": "E + A / N^alpha + B / D^beta",
    "params": {"E": [0, 4], "A": [1, 1e6], "B": [1, 1e6], "alpha": [0.05, 1], "beta": [0.05, 1]},
}


def chosen(pool, targets, share, **options):
    with tempfile.TemporaryDirectory() as folder:
        rows, predicted = through_the_launcher(write_target_sweep(folder, pool, targets, share, **options), targets)
    return score(predicted, targets.loss) | {"runs": len(rows)}


def in_order(pool, targets, share):
    """Take each run in turn that still fits. Return None if they are too few to fit."""
    left, taken = share * pool.C.sum(), []
    for index, cost in pool.C.items():
        if cost <= left:
            left -= cost
            taken.append(index)
    if len(taken) < 5:
        return None
    predicted = sweep_tool.fit(pool.loc[taken], "auto", draws=10).predict(targets.N, targets.D)
    return score(predicted, targets.loss) | {"runs": len(taken)}


def at_random(pool, targets, share):
    found = (in_order(pool.sample(frac=1, random_state=seed), targets, share) for seed in range(ORDERS))
    return pd.DataFrame(filter(None, found)).mean().to_dict()


def cheapest_first(pool, targets, share):
    return in_order(pool.sort_values("C"), targets, share)


def report(title, surfaces, method, share, **options):
    found = pd.DataFrame(filter(None, (method(*split(surface), share, **options) for surface in surfaces.values())))
    mean = found.mean()
    print(
        f"{share:4.0%} {title:28} error {mean.error:.2%}, half-width {mean.half_width:.1%}, "
        f"coverage {mean.coverage:.0%}, {mean.runs:.0f} runs ({len(found)} surfaces)",
        flush=True,
    )


def time_a_choice():
    """Time the looks at 10,000 candidates that end in a pick, against planning those candidates."""
    sizes, budgets = np.geomspace(1e7, 1e9, 100).round(), np.geomspace(1e8, 1e11, 100).round()
    sweep = {
        "trainer": {"command": ["train"]},
        "grid": {"n_params": sizes.tolist(), "tokens": budgets.tolist()},
        "target": {"at": [{"n_params": 7e9, "tokens": 1e12}]},
        "budget": {"flops": 1e21},
        "metric": "loss",
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "many.yaml").write_text(json.dumps(sweep))
        began = time.perf_counter()
        design = load_design(Path(folder, "many.yaml"))
        planning = time.perf_counter() - began
    history = Memory(lambda args: 1.7 + 400 / args["n_params"] ** 0.34 + 410 / args["tokens"] ** 0.28)
    seconds = []
    for _ in range(10):
        began = time.perf_counter()
        expansion = design.strategy.expand(design.request(looks_ahead=True), history)
        seconds.append(time.perf_counter() - began)
        history.choices.update(expansion.choices)
        for member in expansion.members:
            history.queued[member.run.id] = member
            history.losses[member.run.id] = history.loss_of(member.run.trainer.args)
    print(f"a pick among 10,000: {max(seconds):.2f} s at most, {max(seconds) / planning:.2f}x the time to plan them")


def main():
    time_a_choice()
    if not TABLES.exists():
        print("skipped: $SWEEP_TEST_DATA has no tables")
        return
    surfaces = large(benchmark_surfaces(TABLES))
    methods = {"target": chosen, "random": at_random, "cheapest first": cheapest_first}
    for share, (title, method) in itertools.product(SHARES, methods.items()):
        report(title, surfaces, method, share)
    for share in SHARES:
        report("target, parallel: 4", surfaces, chosen, share, parallel=4)
    report("target, a formula", surfaces, chosen, 0.03, fit=FORMULA)
    for title, method in methods.items():
        report(f"other surfaces, {title}", large(other_surfaces(TABLES)), method, 0.03)
    for share in SHARES[1:]:
        report("target over bits", {"quest": quest_runs(TABLES)}, chosen, share)


if __name__ == "__main__":
    main()
