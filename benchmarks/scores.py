"""Predicts the published benchmark scores of large runs from those of small ones."""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from scored import from_few_sizes, gadre, olmo

TABLES = Path(os.environ.get("SWEEP_TEST_DATA", Path(__file__).parents[2] / "shared")) / "tables"


def report(title, found):
    predicted = found.dropna()
    print(
        f"{title:38} error {predicted.error.mean():.2f} points, {predicted.inside.mean():.0%} inside, "
        f"{predicted.is_above.mean():.0%} above, "
        f"{found.error.isna().mean():.0%} called unpredictable, "
        f"{(found.inside | found.error.isna()).mean():.0%} one or the other ({len(found)} scores)"
    )


if not TABLES.exists():
    sys.exit(print("skipped: $SWEEP_TEST_DATA has no tables"))
report("OLMo's ladder, by each task's loss", olmo(TABLES))
report("OLMo's ladder, by the loss on C4", olmo(TABLES, loss="loss"))
scores = gadre(TABLES)
report("Gadre's mean of 17 tasks", scores[scores.task == "avg17"])
report("Gadre's single tasks", scores[scores.task != "avg17"])


report("Both, from two or three sizes", from_few_sizes(TABLES))
