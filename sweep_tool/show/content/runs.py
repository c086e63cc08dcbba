"""The page's runs: their table, the causes of their failures, and those that are still running."""

import math
from functools import lru_cache
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from sweep_tool.choose.rows import Row
from sweep_tool.roles import TRAINING_LOSSES, Role
from sweep_tool.roles.guessing import resolve
from sweep_tool.run.metrics.output import without_colour
from sweep_tool.spec.secrets import SECRET_NAME, redact
from sweep_tool.status.columns import Table, objective_column, varying
from sweep_tool.status.view import View, failures, main_log
from sweep_tool.store.files import tail
from sweep_tool.store.records import State
from sweep_tool.store.store import RUN_ID
from sweep_tool.watch.outlooks import Outlook, Outlooks

# The table of runs. The filter and most plots read it too.

_MAX_HIDDEN = 30  # columns that vary but are not shown; the filter can still read them
_MAX_TEXT = 2000
_MAX_SCORES = 12
_ABOUT_ATTEMPTS = ("attempts", "seconds", "reason")


class RunTable(TypedDict):
    columns: list[str]
    shown: int  # how many of the columns, from the first
    rows: list[list[Any]]
    constants: dict[str, Any]  # the other columns, where every row has the same value
    parameters: list[str]  # those that vary
    metric: str | None


def run_table(view: View, results: Table, tasks: list[str]) -> RunTable:
    """`tasks` are the scores that the law predicts."""
    rows, columns = results
    parameters = [name for name in varying(view) if name in columns]
    metrics = _main_metrics(view, results)
    scores = [name for name in dict.fromkeys([*tasks, *_scores(results)]) if name in columns][:_MAX_SCORES]
    compute = ["flops"] if len({row.flops for row in view.points} - {None}) > 1 else []
    if "flops" not in columns:  # our own name
        rows = [values | {"flops": row.flops} for values, row in zip(rows, view.points, strict=True)]
        columns = [*columns, "flops"]
    caveat = ["held", "caveat"] if any(row["caveat"] for row in rows) else []
    shown = list(
        dict.fromkeys(["run_id", "state", *parameters, *metrics, *scores, *caveat, *compute, *_ABOUT_ATTEMPTS])
    )
    first = rows[0] if rows else {}
    others = [name for name in columns if name not in shown and not SECRET_NAME.search(name.replace(".", "_"))]
    constants = {
        name: _cell(first.get(name)) for name in others if all(row.get(name) == first.get(name) for row in rows)
    }
    hidden = sorted((name for name in others if name not in constants), key=lambda name: name.endswith("_step"))
    kept = shown + hidden[:_MAX_HIDDEN]
    return RunTable(
        columns=kept,
        shown=len(shown),
        rows=[[_cell(row.get(name)) for name in kept] for row in rows],
        constants=constants,
        parameters=parameters,
        metric=metrics[0] if metrics else None,
    )


def _scores(results: Table) -> list[str]:
    rows, columns = results
    reported = [name for name in columns if f"{name}_step" in columns]
    values = {name: [row[name] for row in rows[:500] if row.get(name) is not None] for name in reported}
    return resolve({name: own for name, own in values.items() if own}, {}).names(Role.SCORE)


def _main_metrics(view: View, results: Table) -> list[str]:
    """Return the sweep's metric and the training loss or, if it has neither, the first metric."""
    rows, columns = results
    reported = [name for name in columns if f"{name}_step" in columns and any(name in row for row in rows)]
    metric = objective_column(view)
    losses = [name for name in TRAINING_LOSSES if name in reported and name != metric]
    if metric:
        return [metric, *losses]
    return losses or reported[:1]


@lru_cache(maxsize=1000)  # most texts repeat down a column
def _text(text: str) -> str:
    """The page is made to be passed on, so it holds no secrets."""
    return redact(text)[:_MAX_TEXT]


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return value if RUN_ID.fullmatch(value) else _text(value)  # an id is no secret, and there are many
    if isinstance(value, list):
        return [_cell(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)  # JSON has no such number
    return value


# The runs that failed or diverged, by cause, with what they have in common and the ends of their logs.

MAX_LOGS = 200
_MAX_SHARED_VALUES = 3


class FailedRun(TypedDict):
    id: str
    reason: str | None
    log: str | None


class Cause(TypedDict):
    state: str
    shared: dict[str, list[Any]]  # each parameter at only some of whose values it happened, with those values
    alike: int  # the runs that have those values and have started
    runs: list[FailedRun]


def causes(view: View, keys: list[str]) -> list[Cause]:
    """Describe each cause. Once MAX_LOGS logs are shown, as many more causes still get one each."""
    started = [row for row in view.points if row.status.record.attempts]
    tried = {name: len(_values(started, name)) for name in [*keys, *view.roles.names(Role.SEED)]}
    found, shown = [], 0
    for rows in [*failures(view), *failures(view, State.DIVERGED)]:
        runs = []
        for place, row in enumerate(rows):
            has_room = shown < (2 * MAX_LOGS if place == 0 else MAX_LOGS)
            log = main_log(view, row) if has_room else None
            if log:
                shown += 1
            runs.append(FailedRun(id=row.id, reason=row.status.reason, log=_end_of(log) if log else None))
        shared = _shared(rows, tried)
        alike = {row.id for row in started if all(row.params.get(name) in own for name, own in shared.items())}
        found.append(
            Cause(state=rows[0].status.state.value, shared=shared, alike=max(len(alike), len(runs)), runs=runs)
        )
    return found


def _values(rows: list[Row], name: str) -> list[Any]:
    return list({repr(row.params.get(name)): row.params.get(name) for row in rows}.values())


def _shared(rows: list[Row], tried: dict[str, int]) -> dict[str, list[Any]]:
    shared = {}
    for name, count in tried.items():
        values = _values(rows, name)
        is_telling = len(values) == 1 or len(values) <= min(_MAX_SHARED_VALUES, len(rows) / 2)
        if is_telling and len(values) < count and values != [None]:
            shared[name] = values
    return shared


def _end_of(log: Path) -> str:
    last_lines = redact(without_colour(tail(log))).splitlines()[-15:]
    return "\n".join(last_lines)[-2000:]


# The runs that are going on, each with its forecast and the curve that was expected of it.


class Expected(TypedDict):
    signal: str  # the metric whose curve this is
    steps: list[float]
    middle: list[float]
    low: list[float]
    high: list[float]


class Running(TypedDict):
    id: str
    how_far: str
    time_text: str
    forecast_text: str
    track: str | None
    track_text: str
    expected: Expected | None


def running(view: View, outlooks: Outlooks) -> list[Running]:
    """List the runs that are off track first."""
    return [
        Running(
            id=row.id,
            how_far=outlook.reached.how_far,
            time_text=outlook.time_text,
            forecast_text=outlook.forecast_text,
            track=outlook.track,
            track_text=outlook.track_text,
            expected=_expected(row, outlook),
        )
        for row, outlook in sorted(outlooks.of(view), key=lambda pair: pair[1].track != "off")
    ]


def _expected(row: Row, outlook: Outlook) -> Expected | None:
    from_curve, final = outlook.from_curve, outlook.expected
    if not (from_curve and final and row.steps and (shape := from_curve.shape())):
        return None
    known = np.isfinite(shape.gaps)
    middle = np.log(final.value) + shape.gaps[known]
    half_width = np.hypot(np.log(final.high / final.low) / 2, 2 * shape.deviations[known])
    low, middle, high = np.exp([middle - half_width, middle, middle + half_width]).round(5).tolist()
    steps = (shape.shares[known] * row.steps).round(2).tolist()
    return Expected(signal=from_curve.signal, steps=steps, middle=middle, low=low, high=high)
