"""A sweep's state and results, as text and as JSON."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from sweep_tool.cli.printing import COLOURS, emit, near, notes, plural, printable, styled, table
from sweep_tool.status.columns import objective_column, varying
from sweep_tool.status.estimate import progress
from sweep_tool.status.failures import failures, main_log
from sweep_tool.status.overview import list_sweeps
from sweep_tool.status.view import Row, View
from sweep_tool.store.files import tail
from sweep_tool.store.records import State
from sweep_tool.sweepfile.project import find_root

ID_LENGTH = 8
_URGENCY = {State.RUNNING: 0, State.FAILED: 1, State.INTERRUPTED: 2, State.QUEUED: 3}


def counts(rows: list[Row]) -> str:
    found = Counter({row.id: row.status.state for row in rows}.values())
    return ", ".join(styled(f"{found[s]:,} {s}", COLOURS.get(s)) for s in State if found[s]) or "no runs"


def print_notes(view: View) -> None:
    notes(view.all_notes)


def status_json(view: View) -> dict[str, Any]:
    runs = [
        {"id": id, "state": status.state, "attempts": status.record.attempts, "reason": status.reason}
        for id, status in {row.id: row.status for row in view.rows}.items()
    ]
    return {"name": view.name, "runs": runs, "notes": view.all_notes}


def _detail(view: View, row: Row) -> str:
    status = row.status
    if status.state != State.RUNNING:
        return status.reason or ""
    reached = progress(view, row)
    parts = [f"{reached.share:.0%}" if reached.share is not None else reached.step and f"step {reached.step:g}"]
    parts += [reached.loss or None, status.reason]
    return ", ".join(part for part in parts if isinstance(part, str)) + (
        f" ({near(log)})" if status.reason and (log := main_log(view, row)) else ""
    )


def print_status(view: View) -> None:
    marks = ["trial"] * bool(view.sweep.spec.search) + ["trunk"] * bool(view.sweep.spec.branch)
    names = view.varied + marks if all(row.is_current for row in view.rows) else varying(view)
    rows = sorted(view.rows, key=lambda row: _URGENCY.get(row.status.state, len(_URGENCY)))
    cells = [
        [
            row.id[:ID_LENGTH],
            row.status.state,
            *map(row.params.get, names),
            row.status.record.attempts,
            _detail(view, row),
        ]
        for row in rows
    ]
    table(["run", "state", *names, "attempts", "detail"], cells, keep_last=1)
    click.echo(f"\n{printable(view.name)}: {counts(view.rows)}")
    print_failures(view, lines=3)


def print_failures(view: View, lines: int) -> None:
    """Each cause once, with a count, a log's path and the log's last `lines`."""
    for rows in failures(view)[:5]:
        reason = rows[0].status.reason or ""
        click.echo(f"\n{styled(plural(len(rows), 'run') + ' failed', 'red')}: {printable(reason)}")
        if log := main_log(view, rows[0]):
            ending = [line for line in tail(log).splitlines() if line.strip() and line.strip() not in reason]
            for line in ending[-lines:]:
                click.echo(f"  | {printable(line)[:200]}")
            click.echo(f"  {near(log)}  (sweep logs {rows[0].id[:ID_LENGTH]})")


def print_results(
    view: View, rows: list[dict[Any, Any]], columns: list[str], chosen: bool = False, curves: bool = False
) -> None:
    """Unless the columns were `chosen`: what varies and the metric, for the runs that have started."""
    if chosen:
        table(columns, [list(map(row.get, columns)) for row in rows])
        return
    rows = [row for row in rows if row.get("attempts", 1)] or rows
    if curves:
        metrics = columns[columns.index("step") :]
    elif metric := objective_column(view):
        metrics = [metric]
    else:
        metrics = [name for name in columns if f"{name}_step" in columns or f"{name}_std" in columns][:4]
    metrics += [f"{metrics[0]}_std", "seeds"] if metrics and "seeds" in columns and "run_id" not in columns else []
    metrics += ["seeds_diverged"] * ("seeds_diverged" in columns)
    names = [name for name in ("state", *varying(view)) if name in columns] + metrics
    if "run_id" in columns:
        table(
            ["run", *names], [(row["run_id"][:ID_LENGTH], *map(row.get, names)) for row in rows], min(2, len(metrics))
        )
    else:
        table(names, [list(map(row.get, names)) for row in rows], len(metrics))


def print_sweeps(as_json: bool) -> None:
    root = find_root(Path.cwd())
    sweeps = list_sweeps(root)
    if as_json:
        emit({"sweeps": [vars(sweep) for sweep in sweeps]})
    elif sweeps:
        tallies = [", ".join(f"{s.states[state]:,} {state}" for state in State if s.states[state]) for s in sweeps]
        cells = [[s.name, near(root / s.file), s.launched, tally] for s, tally in zip(sweeps, tallies, strict=True)]
        table(["sweep", "file", "last launched", "runs"], cells, keep_last=1)
    else:
        click.echo(f"No sweeps in {root}; `sweep init` starts a project.")
