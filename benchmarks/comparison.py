"""Count how often `--compare` says that a constant gain changes with scale, and time it on large tables."""

import os
import sys
import time
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from comparisons import CONSTANT_GAINS, false_alarms, scattered

import sweep_tool

TRIALS = 100


def seconds_to_compare(rows):
    start = time.perf_counter()
    sweep_tool.fit(scattered(rows), compare="optimizer")
    return time.perf_counter() - start


def main():
    small, large = seconds_to_compare(625), seconds_to_compare(2500)
    print(f"625 rows: {small:.1f} s; four times as many: {large:.1f} s ({large / small:.1f}x)")
    for world in CONSTANT_GAINS:
        shares = (
            f"{false_alarms(world, noise=noise, trials=TRIALS):.0%} at {noise:.2%}" for noise in (5e-4, 2e-3, 5e-3)
        )
        print(f"false alarms for a gain {world}, by noise: {', '.join(shares)}", flush=True)


if __name__ == "__main__":
    main()
