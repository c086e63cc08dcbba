"""What can be told of a fit from its runs' sizes before any is trained. No NumPy, so that planning stays quick."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from sweep_tool.errors import suggest

_PARAMETERS = {"chinchilla": 5, "tied": 4, "outer": 6, "power": 3, "precision": 4, "precision-smooth": 7}


LAWS = (*_PARAMETERS, "isoflop", "hyperparameters", "auto")


def unknown_law(law: str) -> str | None:
    """A message, if this is a name and no law has it. Anything else is taken for a formula."""
    return (
        f"there is no law '{law}'{suggest(law, LAWS)}" if law.replace("-", "").isalnum() and law not in LAWS else None
    )


def distinct(values: Sequence[float]) -> int:
    """Values within a few percent of each other count as one."""
    return len({round(math.log(value) / 0.04) for value in values})


def confounding(sizes: Sequence[float], tokens: Sequence[float]) -> str | None:
    """Why the terms in N and D cannot be told apart, if they cannot."""
    if min(len(set(sizes)), len(set(tokens))) < 2:
        return None
    ratios = [math.log(d / n) for n, d in zip(sizes, tokens, strict=True)]
    if max(ratios) - min(ratios) < 0.15:
        return (
            f"D/N is constant at about {math.exp(statistics.fmean(ratios)):.3g}, which does not identify the law: "
            "the terms in N and D can swap, and predictions at another ratio are arbitrary; vary the ratio"
        )
    if abs(statistics.correlation(list(map(math.log, sizes)), list(map(math.log, tokens)))) > 0.998:
        return "N and D move together, which does not identify the law; vary them separately"
    return None


def faults(table: Sequence[Mapping[str, Any]], options: Mapping[str, Any]) -> list[str]:
    """`table` has each planned point's parameters, and `options` is the sweep's `fit` section."""
    law, by = options.get("law", "chinchilla"), options.get("by", "bits")
    rows = {
        (
            p.get(options.get("n", "n_params"), p.get("model.n_params")),
            p.get(options.get("d", "tokens")),
            str(p.get(by)),
        )
        for p in table
    }
    points: Any = [row for row in rows if all(isinstance(size, int | float) and size > 0 for size in row[:2])]
    if not points:
        return []
    sizes, tokens, groups = zip(*points, strict=True)
    if law in ("power", "isoflop"):
        counted = {"compute budgets": distinct([n * d for n, d in zip(sizes, tokens, strict=True)])}
    elif law in _PARAMETERS:
        counted = {"model sizes": distinct(sizes), "token budgets": distinct(tokens)}
    else:
        counted = {"points (N, D)": len(set(zip(sizes, tokens, strict=True)))} if law == "hyperparameters" else {}
    found = [f"it needs 3 or more {noun}, and has {count}" for noun, count in counted.items() if count < 3]
    if law in _PARAMETERS:
        needed = _PARAMETERS[law] + len(set(groups)) * (law == "precision")
        have = len(points) if "precision" in law else len(set(zip(sizes, tokens, strict=True)))
        found += [f"it needs more points than its {needed} parameters, and has {have}"] * (have <= needed)
        found += filter(None, [law != "power" and confounding(sizes, tokens)])
    return found
