"""Each run's curves, thinned to keep the page small. Those of a large sweep are kept in the store's index."""

import math
from array import array
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sweep_tool.choose.rows import one_per_run
from sweep_tool.roles import TRAINING_LOSSES
from sweep_tool.status.view import View
from sweep_tool.store.cache import MANY, Cache
from sweep_tool.store.files import short_hash
from sweep_tool.store.metrics import history
from sweep_tool.store.records import FINISHED
from sweep_tool.store.runs import Attempt

MAX_POINTS = 160_000  # of all curves together
_MOST_IN_A_CURVE = 400


class Curve(NamedTuple):
    steps: list[float]
    values: list[float]  # all finite
    broke_at: float | None  # the step from which it was NaN or infinite, if it ended so


FinishedCurves = dict[str, dict[str, Any]]  # by a name for the run's result and for how it was thinned


@dataclass
class _Saved:
    curves: FinishedCurves


def curves(view: View, known: FinishedCurves) -> dict[str, dict[str, Curve]]:
    """Return the curves of the training loss and of the sweep's metric, by name and then by run. `known` gains some."""
    names = list(dict.fromkeys([*TRAINING_LOSSES, view.metric.name if view.metric else "val_loss"]))
    started = [row for row in one_per_run(view.points) if row.status.record.attempts]
    most = max(4, min(_MOST_IN_A_CURVE, MAX_POINTS // max(1, 2 * len(started))))
    cache = Cache(view.store, f"{short_hash(view.name)}.curves", _Saved)
    if not known and (saved := cache.load()):
        known.update(saved.curves)

    found: dict[str, dict[str, Curve]] = {name: {} for name in names}
    finished = {}
    for row in started:
        record = row.status.record
        key = ""
        if record.ending and row.status.state in FINISHED:
            key = short_hash(row.id, record.ending.ended, record.ending.sources, names, most, length=20)
        own = known.get(key)
        if own is None:
            own = _read(view.store.last_attempt(row.id, record), names, most)
        if key:
            finished[key] = own
        for name, curve in own.items():
            found[name][row.id] = curve
    if len(finished) >= MANY and finished.keys() - known.keys():
        cache.save(_Saved(finished))
    known.update(finished)
    return {name: by_run for name, by_run in found.items() if by_run}


def _read(last: Attempt, names: list[str], most: int) -> dict[str, Curve]:
    reports: dict[str, array[float]] = defaultdict(lambda: array("d"))  # flat, since a run may have millions
    for attempt, _, step, values in history(last):
        for name in names:
            if isinstance(values.get(name), int | float):
                reports[name].extend((attempt, math.nan if step is None else step, values[name]))
    return {name: _thinned(np.reshape(flat, (-1, 3)), most) for name, flat in reports.items()}


def _thinned(reports: np.ndarray, most: int) -> Curve:
    """Keep at most so many evenly spaced points, with the first and the last."""
    attempts, steps, values = reports.T
    if np.isnan(steps).all():  # so count the reports
        values = values[np.argsort(attempts, kind="stable")]
        steps = np.arange(1.0, len(values) + 1)
    else:
        steps, last_reports = np.unique(np.nan_to_num(steps)[::-1], return_index=True)
        values = values[::-1][last_reports]
    finite = np.flatnonzero(np.isfinite(values))
    after_finite = finite[-1] + 1 if len(finite) else 0
    broke_at = _short(steps[after_finite]) if after_finite < len(steps) else None
    kept = finite[np.linspace(0, len(finite) - 1, min(most, len(finite))).round().astype(int)]
    return Curve([_short(step) for step in steps[kept]], [float(f"{value:.5g}") for value in values[kept]], broke_at)


def _short(step: float) -> float:
    return int(step) if step.is_integer() else float(step)
