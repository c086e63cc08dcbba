"""The table of runs. The filter and most plots read it too."""

import math
from functools import lru_cache
from typing import Any, TypedDict

from sweep_tool.language.secrets import SECRET_NAME, redact
from sweep_tool.roles import TRAINING_LOSSES
from sweep_tool.status.columns import Table, objective_column, varying
from sweep_tool.status.view import View

_MAX_HIDDEN = 30  # columns that vary but are not shown; the filter can still read them
_MAX_TEXT = 2000


class RunTable(TypedDict):
    columns: list[str]
    shown: int  # how many of the columns, from the first
    rows: list[list[Any]]
    constants: dict[str, Any]  # the other columns, where every row has the same value
    parameters: list[str]  # those that vary
    metric: str | None


def run_table(view: View, results: Table) -> RunTable:
    rows, columns = results
    parameters = [name for name in varying(view) if name in columns]
    metrics = _main_metrics(view, results)
    caveat = ["caveat"] if any(row["caveat"] for row in rows) else []
    shown = list(dict.fromkeys(["run_id", "state", *parameters, *metrics, *caveat, "attempts", "seconds", "reason"]))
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
        return _text(value)
    if isinstance(value, list):
        return [_cell(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)  # JSON has no such number
    return value
