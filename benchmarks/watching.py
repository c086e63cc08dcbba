"""Forecasts, alarms and `stop.behind` on published loss curves. Each run learns only from cheaper ones."""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from published_curves import (
    alarms,
    forecasts,
    replay_with_behind,
    replay_with_pruner,
    sets_of_curves,
    small_networks,
    sweep_of_rates,
)

TABLES = Path(os.environ.get("SWEEP_TEST_DATA", Path(__file__).parents[2] / "shared")) / "tables"

if not TABLES.exists():
    sys.exit(print("skipped: $SWEEP_TEST_DATA has no tables"))
for title, runs in (sets_of_curves(TABLES) | {"Small MLPs": small_networks()}).items():
    print(title)
    for share in (0.2, 0.5):
        found = forecasts(runs, share)
        taught = found[found.examples >= 4]
        print(
            f"  from {share:.0%}: error {found.error.mean():.2%} on {len(found)} runs, {found.inside.mean():.0%} inside"
            + f"; scaling the nearest run {found.nearest.mean():.2%}"
            + (f"; {taught.error.mean():.2%} on the {len(taught)} with four examples or more" if len(taught) else "")
        )
    false_alarms, jumps, drifts = alarms(runs)
    print(f"  ever off track: {false_alarms:.1%} of healthy runs")
    print(f"  noticed: {jumps:.0%} of 2% jumps within 5% of the run, and {drifts:.0%} of 5% drifts by half way")

rates = sweep_of_rates(TABLES)
print(f"The sweep of rates: {len(rates)} runs, one at a time in five random orders")
for title, replay in {"behind: 1%": replay_with_behind, "median": None, "hyperband": None}.items():
    results = [replay(rates, seed) if replay else replay_with_pruner(rates, seed, title) for seed in range(5)]
    saved, lost, points = map(sum, zip(*results, strict=True))
    print(f"  {title:10} saves {saved / 5:.0%} of the compute; {lost} of {points} points lose their best run")
