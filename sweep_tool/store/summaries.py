"""Metrics whose result is not their last value, but their lowest, highest or mean.

A row of a metrics file asks for that, as in `{"_summary": {"val_loss": "min"}}`. It then stays with one reading
of a run's logs, so sweeps that share a run can each have their own.
"""

import math
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

from sweep_tool.store.records import Reports, Step

BY_SWEEP = "_summary"  # from the sweep file, which has the last word
BY_TRAINER = "_wandb_summary"  # from `define_metric`. Its names may have wildcards, and each may list several kinds
_REQUESTS = (f"{BY_SWEEP}.", f"{BY_TRAINER}.")
_KINDS = ("min", "max", "mean", "first", "last")


def is_request(values: dict[str, Any]) -> bool:
    return next(iter(values)).startswith(_REQUESTS)


def summarised(last: Reports, requests: dict[str, Any], rows: Iterable[tuple[Step, dict[str, Any]]]) -> Reports:
    """Add a metric `NAME.KIND` for each request. Where one kind is asked for, it also takes the place of `NAME`."""
    kinds = {name: asked for name in last if (asked := _kinds_for(name, requests))}
    series: dict[str, list[tuple[float, Step]]] = {name: [] for name in kinds}
    for step, values in rows:
        for name in kinds.keys() & values.keys():
            if isinstance(values[name], int | float) and math.isfinite(values[name]):
                series[name].append((values[name], step))
    found = dict(last)
    for name, points in series.items():
        if not points:
            continue
        found[f"{name}.last"] = last[name]
        for kind in kinds[name]:
            found[f"{name}.{kind}"] = _summary(kind, points, last[name])
        value, _ = last[name]
        has_diverged = isinstance(value, float) and not math.isfinite(value)  # which an earlier low must not hide
        if len(kinds[name]) == 1 and not has_diverged:
            found[name] = found[f"{name}.{kinds[name][0]}"]
    return found


def _kinds_for(name: str, requests: dict[str, Any]) -> list[str]:
    asked = requests.get(f"{BY_SWEEP}.{name}") or requests.get(f"{BY_TRAINER}.{name}")
    for pattern, kinds in requests.items():
        if not asked and pattern.endswith("*") and fnmatchcase(f"{BY_TRAINER}.{name}", pattern):
            asked = kinds
    return [kind for kind in str(asked).replace(" ", "").split(",") if kind in _KINDS]


def _summary(kind: str, points: list[tuple[float, Step]], last: list[Any]) -> list[Any]:
    if kind == "last":
        return last
    if kind == "mean":
        return [math.fsum(value for value, _ in points) / len(points), last[1]]
    if kind == "first":
        return list(min(points, key=lambda point: point[1] or 0))
    return list((min if kind == "min" else max)(points, key=lambda point: point[0]))
