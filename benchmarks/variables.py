"""Fit published tables with further variables, score the predictions of their held-out runs, and time a large fit."""

import os
import sys
import time
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np
import pandas as pd
from tasks import TASKS, other_scores, other_tasks, regmix_scores, task_scores
from worlds import EFFICIENCY, with_losses

import sweep_tool

TABLES = Path(os.environ.get("SWEEP_TEST_DATA", Path(__file__).parents[2] / "shared")) / "tables"
ROWS = 3000


def show(title, scores):
    print(f"{title} (mean coverage {scores.coverage.mean():.1%})\n{scores.round(4).to_string()}\n", flush=True)


def seconds_to_fit(table, **options):
    start = time.perf_counter()
    sweep_tool.fit(table, "auto", **options).predict(7e9, 1e11, **table.iloc[0][options.get("variables", [])])
    return time.perf_counter() - start


def time_a_large_fit():
    random = np.random.default_rng(0)
    sizes = pd.DataFrame({"N": 10 ** random.uniform(7.5, 9, ROWS), "D": 10 ** random.uniform(9, 10.5, ROWS)})
    axes = {
        "lr": 2.0 ** np.arange(-12, -5),
        "batch_size": [32, 128, 512],
        "bits": list(EFFICIENCY),
        "experts": [1, 4, 16, 64],
        "unique_tokens": [1e9, 5e9, 1e11],
    }
    varied = sizes.assign(**{name: random.choice(values, ROWS) for name, values in axes.items()})
    plain, five = seconds_to_fit(with_losses(sizes)), seconds_to_fit(with_losses(varied), variables=list(axes))
    print(f"{ROWS} rows: {plain:.1f} s with no variables, {five:.1f} s with five ({five / plain:.1f}x)\n")


def main():
    time_a_large_fit()
    if not TABLES.exists():
        print("skipped: $SWEEP_TEST_DATA has no tables")
        return
    show("Five tasks", pd.DataFrame({task: task_scores(TABLES, task) for task in TASKS}).T)
    show("RegMix, fitted at 1M parameters", regmix_scores(TABLES))
    show("Other tables", pd.DataFrame({name: other_scores(*task) for name, task in other_tasks(TABLES).items()}).T)


if __name__ == "__main__":
    main()
