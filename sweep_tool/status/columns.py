"""The columns of the results, as plain rows: showing them should not have to wait for pandas."""

import itertools
from collections.abc import Container
from typing import Any, NamedTuple

from sweep_tool.choose.rows import Row
from sweep_tool.planning.parent import RUN_ID
from sweep_tool.planning.run import STORE
from sweep_tool.status.view import View

_FIRST = ("run_id", "state")
_LAST = ("reason", "attempts", "seconds", "gpu_hours", "code_version", "held", "caveat")
_OWN = (*_FIRST, *_LAST)
_IN_STORE = f"${{{STORE}}}/"


class Table(NamedTuple):
    rows: list[dict[str, Any]]
    columns: list[str]  # in order


def metric_column(name: str, parameters: Container[str]) -> str:
    """Name a metric's column so that it hides no other: a reported `lr` beside the swept one is `metrics.lr`."""
    return f"metrics.{name}" if name in parameters or name in _OWN else name


def parameter_names(view: View) -> dict[str, None]:
    """Return the names of all points' parameters, as an ordered set."""
    return dict.fromkeys(itertools.chain.from_iterable(row.params for row in view.points))


def objective_column(view: View) -> str | None:
    """Return the column of the sweep's own metric, if it has one."""
    return metric_column(view.metric.name, parameter_names(view)) if view.metric else None


def result_table(view: View) -> Table:
    """Return a row for each point: its parameters, each metric's last value and step, and what it took."""
    parameters = parameter_names(view)
    renamed = {name: f"params.{name}" for name in _OWN if name in parameters}
    metric_columns: dict[str, tuple[str, str]] = {}  # for each metric, the columns of its value and its step
    parent_columns: dict[str, None] = {}
    rows = []
    for row in view.points:
        values = {renamed.get(name, name): value for name, value in row.params.items()} if renamed else dict(row.params)
        for name, (value, step) in view.metrics(row).items():
            if name not in metric_columns:
                column = metric_column(name, parameters)
                metric_columns[name] = column, metric_column(f"{column}_step", parameters)
            column, step_column = metric_columns[name]
            values[column] = value
            if not isinstance(value, str):
                values.setdefault(step_column, step)
        of_parent = view.parent_metrics(row)
        parent_columns.update(dict.fromkeys(of_parent))
        values.update(of_parent)
        _add_bookkeeping(values, row, view)
        rows.append(values)

    present = {name for values in rows for name in values}
    columns = [*_FIRST, *(renamed.get(name, name) for name in parameters)]
    if view.metric:
        objective = metric_column(view.metric.name, parameters)
        columns += [objective, f"{objective}_step"]
    columns += [name for pair in metric_columns.values() for name in pair if name in present]
    return Table(rows, list(dict.fromkeys([*columns, *parent_columns, *_LAST, *({"gpu_kind"} & present)])))


def _add_bookkeeping(values: dict[str, Any], row: Row, view: View) -> None:
    status, ending = row.status, row.status.record.ending
    values.update(run_id=row.id, state=status.state.value, reason=status.reason, attempts=status.record.attempts)
    if ending:
        code = view.versions.name(row)
        values.update(seconds=ending.seconds, gpu_hours=ending.gpu_seconds / 3600, code_version=code)
        if ending.gpu_kind:
            values.setdefault("gpu_kind", ending.gpu_kind)
    values.update(held=bool(view.why_held(row)), caveat=view.caveat_text(row))


def varying(view: View) -> list[str]:
    """Return the parameters that tell rows apart, swept ones first. Those inside a swept conf/ file are left out."""
    swept = [name for name in view.varied if any(name in row.params for row in view.rows)]
    inside_swept = tuple(f"{name}." for name in swept)
    first = view.rows[0].params if view.rows else {}
    names = dict.fromkeys(name for row in view.rows for name in row.params)
    others = (name for name in names if name not in swept and not name.startswith(inside_swept))
    if view.sweep.parent:  # the parent's own keys say more than its id and its folder do
        others = (name for name in others if name != RUN_ID and _IN_STORE not in str(first.get(name)))
    return swept + [name for name in others if any(row.params.get(name) != first.get(name) for row in view.rows)]
