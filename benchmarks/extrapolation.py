"""Predict the largest tenth of each published surface from the rest, and score the predictions and their intervals."""

import os
import sys
import time
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from surfaces import benchmark_surfaces, further_surfaces, other_surfaces, scores

TABLES = Path(os.environ.get("SWEEP_TEST_DATA", Path(__file__).parents[2] / "shared")) / "tables"


def report(title, surfaces, law, *, each=False):
    for gap in (None, 8):
        start = time.perf_counter()
        found = scores(surfaces, law, gap=gap)
        seconds = (time.perf_counter() - start) / len(found)
        worst = found.coverage.idxmin()
        print(
            f"{law}, {len(found)} {title}, {f'{gap}x gap' if gap else 'whole pool'}: error {found.error.mean():.2%}, "
            f"bias {found.bias.mean():+.2%}, half-width {found.half_width.mean():.1%}, "
            f"coverage {found.coverage.mean():.1%} (worst: {worst}, {found.coverage[worst]:.0%}); {seconds:.2f} s a fit"
        )
        if each:
            print(found.to_string(float_format="{:.2%}".format))


def main():
    if not TABLES.exists():
        print("skipped: $SWEEP_TEST_DATA has no tables")
        return
    for law in ("auto", "chinchilla", "tied", "outer"):
        report("surfaces", benchmark_surfaces(TABLES), law, each=law == "auto")
        report("other surfaces", other_surfaces(TABLES), law)
        report("further surfaces", further_surfaces(TABLES), law)


if __name__ == "__main__":
    main()
