"""Let `target` settle ablations in made-up worlds, and predict the differences in published tables."""

import os
import sys
import tempfile
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import pandas as pd
from ablations import WORLDS, by_full_grid, published_scores, trial

TABLES = Path(os.environ.get("SWEEP_TEST_DATA", Path(__file__).parents[2] / "shared")) / "tables"
SEEDS = range(100, 120)


def report(title, trials):
    found = pd.DataFrame(trials)
    print(f"{title}: {found.verdict.value_counts().to_dict()}, for {found.flops.mean():.2g} FLOPs", flush=True)


with tempfile.TemporaryDirectory() as folder:
    for name, world in WORLDS.items():
        report(name, (trial(folder, world, seed) for seed in SEEDS))
for sizes, seeds in ((5, 1), (5, 2), (6, 1)):
    trials = (by_full_grid(WORLDS["1.3 times the compute"], seed, sizes=sizes, seeds=seeds) for seed in SEEDS)
    report(f"the last of those, by a full grid of {sizes} sizes and lengths with {seeds} seeds", trials)
print(published_scores(TABLES).round(4) if TABLES.exists() else "skipped: $SWEEP_TEST_DATA has no tables")
