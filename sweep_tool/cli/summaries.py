"""A sweep's state and results, as text and as JSON."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import click

from sweep_tool.cli.printing import COLOURS, near, notes, plural, printable, styled, table
from sweep_tool.execution.columns import metric_column, result_rows, varying
from sweep_tool.execution.early_failure import signature
from sweep_tool.execution.estimate import progress
from sweep_tool.execution.view import Row, View
from sweep_tool.store.files import tail
from sweep_tool.store.records import State

ID_LENGTH = 8
_URGENCY = [State.RUNNING, State.FAILED, State.INTERRUPTED, State.QUEUED]


def counts(rows: list[Row]) -> str:
    found = Counter({row.id: row.status.state for row in rows}.values())
    return ", ".join(styled(f"{found[s]:,} {s}", COLOURS.get(s)) for s in State if found[s]) or "no runs"


def print_notes(view: View) -> None:
    notes([*view.survey.notes, *view.strategy_notes, *view.notes])


def log_of(view: View, row: Row) -> str | None:
    """The log most worth opening."""
    attempt = view.store.attempt(row.id, row.status.record.attempts)
    logs = attempt.logs()
    return near(next((path for path in logs if path.stat().st_size), logs[0])) if logs else None


def status_json(view: View) -> dict[str, Any]:
    runs = [
        {"id": id, "state": status.state, "attempts": status.record.attempts, "reason": status.reason}
        for id, status in {row.id: row.status for row in view.rows}.items()
    ]
    return {"name": view.name, "runs": runs, "notes": [*view.survey.notes, *view.strategy_notes, *view.notes]}


def _detail(view: View, row: Row) -> str:
    status = row.status
    if status.state != State.RUNNING:
        return status.reason or ""
    reached = progress(view, row)
    parts = [f"{reached.share:.0%}" if reached.share is not None else reached.step and f"step {reached.step:g}"]
    parts += [reached.loss is not None and f"loss {reached.loss:.4g}", status.reason]
    return ", ".join(part for part in parts if isinstance(part, str)) + (
        f" ({log_of(view, row)})" if status.reason else ""
    )


def print_status(view: View) -> None:
    names = [name for name in varying(view) if name in (*view.varied, "trial", "trunk")] or varying(view)
    rows = sorted(view.rows, key=lambda row: [*_URGENCY, row.status.state].index(row.status.state))
    cells = [
        [
            row.id[:ID_LENGTH],
            row.status.state.value,
            *map(row.params.get, names),
            row.status.record.attempts,
            _detail(view, row),
        ]
        for row in rows
    ]
    table(["run", "state", *names, "attempts", ""], cells, keep_last=1)
    click.echo(f"\n{printable(view.name)}: {counts(view.rows)}")
    print_failures(view, lines=0)


def print_failures(view: View, lines: int) -> int:
    """Each cause once, with a count, a log's path and the log's last `lines`. Returns how many runs failed."""
    groups: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in view.rows:
        if row.status.state == State.FAILED:
            groups[signature(row.status.reason or "")][row.id] = row
    for group in sorted(groups.values(), key=len, reverse=True)[:5]:
        row = next(iter(group.values()))
        reason = row.status.reason or ""
        click.echo(f"\n{styled(plural(len(group), 'run') + ' failed', 'red')}: {printable(reason)}")
        if log := log_of(view, row):
            ending = [line for line in tail(Path(log)).splitlines() if line.strip() and line.strip() not in reason]
            for line in ending[-lines:] if lines else ():
                click.echo(f"  | {printable(line)[:200]}")
            click.echo(f"  {log}  (sweep logs {row.id[:ID_LENGTH]})")
    return sum(map(len, groups.values()))


def print_results(view: View) -> None:
    """Without the runs that have not started, unless that is all of them."""
    rows, columns = result_rows(view)
    rows = [row for row in rows if row["attempts"]] or rows
    parameters = {name for row in view.rows for name in row.params}
    if view.metric:
        metrics = [metric_column(view.metric.name, parameters)]
    else:
        metrics = [name for name in columns if f"{name}_step" in columns][:4]
    names = ["state", *(name for name in varying(view) if name in columns), *metrics]
    table(["run", *names], [[row["run_id"][:ID_LENGTH], *map(row.get, names)] for row in rows], keep_last=len(metrics))
