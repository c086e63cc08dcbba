"""Recipes compared only where both were run, so that missing runs favour neither. This needs no law."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sweep_tool.laws.answers.comparison.views import Paired


def paired(rows: pd.DataFrame, setting: Sequence[str], reference: str) -> list[Paired]:
    """Compare each recipe in the column `arm` with the reference, where they agree in the columns `setting`."""
    from scipy.special import stdtrit

    losses = rows.pivot_table(values="loss", index=list(setting), columns="arm", sort=False)
    found: list[Paired] = []
    for recipe in losses.columns.drop(reference):
        differences = (losses[recipe] - losses[reference]).dropna()
        if differences.empty:
            continue
        count, mean = len(differences), float(differences.mean())
        entry = Paired(recipe=recipe, pairs=count, difference=mean, low=None, high=None)
        if count > 1:
            width = float(stdtrit(count - 1, 0.975) * differences.std() / np.sqrt(count))
            entry["low"], entry["high"] = mean - width, mean + width
        found.append(entry)
    return found
