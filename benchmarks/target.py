"""Replay published surfaces with `target`, and score its prediction of the largest runs."""

import itertools
import os
import sys
import tempfile
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import pandas as pd
from replay import in_memory, quest_runs, write_target_sweep
from surfaces import benchmark_surfaces, large, other_surfaces, score, split

import sweep_tool

TABLES = Path(os.environ.get("SWEEP_TEST_DATA", Path(__file__).parents[2] / "shared")) / "tables"
SHARES = (0.01, 0.03, 0.1)
ORDERS = 20  # random ones, for each surface
FORMULA = {
    "law": "E + A / N^alpha + B / D^beta",
    "params": {"E": [0, 4], "A": [1, 1e6], "B": [1, 1e6], "alpha": [0.05, 1], "beta": [0.05, 1]},
}


def chosen(pool, targets, share, **options):
    with tempfile.TemporaryDirectory() as folder:
        rows, predicted = in_memory(write_target_sweep(folder, pool, targets, share, **options))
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


def main():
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
