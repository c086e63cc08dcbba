"""The columns of the results, as plain rows: showing them should not have to wait for pandas."""

import itertools
from collections.abc import Container
from typing import Any

from sweep_tool.status.view import View

_OWN = ("run_id", "state", "reason", "attempts", "seconds", "gpu_hours", "code_version")


def metric_column(name: str, parameters: Container[str]) -> str:
    """A metric never hides a parameter: a reported `lr` beside the swept one is `metrics.lr`."""
    return f"metrics.{name}" if name in parameters or name in _OWN else name


def parameter_names(view: View) -> dict[str, None]:
    """In order."""
    return dict.fromkeys(itertools.chain.from_iterable(row.params for row in view.points))


def objective_column(view: View) -> str | None:
    """That of the sweep's own metric."""
    return metric_column(view.metric.name, parameter_names(view)) if view.metric else None


def result_rows(view: View) -> tuple[list[dict[str, Any]], list[str]]:
    """A row for each point, and the columns in order."""
    parameters = parameter_names(view)
    renamed = {name: f"params.{name}" for name in _OWN if name in parameters}
    metric = view.metric and metric_column(view.metric.name, parameters)
    names: dict[str, tuple[str, str]] = {}
    rows = []
    for row in view.points:
        values = {renamed.get(name, name): value for name, value in row.params.items()} if renamed else dict(row.params)
        for name, (value, step) in view.metrics(row).items():
            if name not in names:
                column = metric_column(name, parameters)
                names[name] = column, metric_column(f"{column}_step", parameters)
            values[names[name][0]] = value
            if not isinstance(value, str):
                values.setdefault(names[name][1], step)
        status, ending = row.status, row.status.record.ending
        values.update(run_id=row.id, state=status.state.value, reason=status.reason, attempts=status.record.attempts)
        if ending:
            values.update(
                seconds=ending.seconds, gpu_hours=ending.gpu_seconds / 3600, code_version="+".join(ending.code)
            )
        rows.append(values)
    present = {name for values in rows for name in values}
    metrics = [name for pair in names.values() for name in pair if name in present]
    first = [metric, f"{metric}_step"] if metric else []
    columns = ["run_id", "state", *(renamed.get(name, name) for name in parameters), *first, *metrics, *_OWN[2:]]
    return rows, list(dict.fromkeys(columns))


def varying(view: View) -> list[str]:
    """The parameters that tell points apart, swept ones first, without the insides of files picked from conf/."""
    swept = [name for name in view.varied if any(name in row.params for row in view.rows)]
    inside = tuple(f"{name}." for name in swept)
    first = view.rows[0].params if view.rows else {}
    names = dict.fromkeys(name for row in view.rows for name in row.params)
    others = (name for name in names if name not in swept and not name.startswith(inside))
    return swept + [name for name in others if any(row.params.get(name) != first.get(name) for row in view.rows)]
