"""Predict published speeds of large models from small ones, and spend GPU-hours in a made-up world."""

import os
import sys
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import pandas as pd
from speeds import mpt_scores, world_scores

TABLES = Path(os.environ.get("SWEEP_TEST_DATA", Path(__file__).parents[2] / "shared")) / "tables"

print(pd.DataFrame(map(world_scores, range(10))).round(4))
print(mpt_scores(TABLES).round(3) if TABLES.exists() else "skipped: $SWEEP_TEST_DATA has no tables")
