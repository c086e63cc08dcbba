"""Progress while a launch waits: a live display on a terminal, and plain lines in a pipe."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from sweep_tool.cli.printing import shown
from sweep_tool.cli.summaries import ID_LENGTH, counts
from sweep_tool.status.estimate import progress, time_left
from sweep_tool.status.survey import span
from sweep_tool.status.view import Row, View
from sweep_tool.store.records import State

_STOPPING = "Stopping: the runs are saving their checkpoints. Press Ctrl-C again to leave them to it."


def label(view: View, row: Row) -> str:
    return " ".join(f"{name}={shown(row.params[name])}" for name in (*view.varied, "trunk") if name in row.params)


def screen(view: View, rows: list[Row], height: int) -> RenderableType:
    running = [(row, progress(view, row)) for row in rows if row.status.state == State.RUNNING]
    waiting = [row for row in rows if row.status.wanted and row.status.state != State.RUNNING]
    left = time_left(view, running, waiting, time.time())
    ended = len(rows) - len(running) - len(waiting) + sum(reached.share or 0 for _, reached in running)
    head = Table.grid(padding=(0, 2))
    head.add_row(
        Text(shown(view.name), "bold"),
        ProgressBar(len(rows), ended, width=20),
        Text.from_ansi(counts(rows) + (f"; about {span(max(1, left))} left" if left else "")),
    )
    body = Table.grid(padding=(0, 2), pad_edge=True)
    for row, reached in running[: max(1, height - 4)]:
        place = (
            f"{reached.share:4.0%}" if reached.share is not None else f"step {reached.step:g}" if reached.step else ""
        )
        text = "  ".join(
            filter(None, [f"{place:>4}", f"{shown(reached.loss):11}", label(view, row), shown(row.status.reason)])
        )
        bar = ProgressBar(1, reached.share or 0, width=10)
        body.add_row(Text(row.id[:ID_LENGTH], "dim", no_wrap=True), bar, Text(text, no_wrap=True, overflow="ellipsis"))
    if waiting and not running:
        body.add_row(Text(shown(waiting[0].status.reason), "dim"))
    return Group(head, body)


def _own(view: View, ids: set[str]) -> list[Row]:
    return list({row.id: row for row in view.rows if row.id in ids}.values())


@contextmanager
def display(view: View, ids: set[str], is_stopped: Callable[[], bool], quiet: bool) -> Iterator[Callable[[], None]]:
    """Gives the function to call after each look at the store. `quiet` keeps standard output free."""
    if sys.stdout.isatty() and not quiet:
        console = Console()
        with Live(console=console, auto_refresh=False, transient=True) as live:

            def draw() -> None:
                stopping = [Text(_STOPPING, "yellow")] * is_stopped()
                live.update(Group(screen(view, _own(view, ids), console.height), *stopping), refresh=True)

            yield draw
        return
    said: set[object] = {(row.id, row.status.state, row.status.record.attempts) for row in view.rows}

    def print_changes() -> None:
        rows = _own(view, ids)
        if is_stopped() and _STOPPING not in said:
            said.add(_STOPPING)
            click.echo(_STOPPING, err=True)
        ended = sum(not row.status.wanted and row.status.state != State.NEW for row in rows)
        for row in rows:
            state, change = row.status.state, (row.id, row.status.state, row.status.record.attempts)
            if change not in said and state not in (State.NEW, State.QUEUED):
                said.add(change)
                value = view.metrics(row).get(view.metric.name) if view.metric and state == State.DONE else None
                result = f"{view.metric.name}={shown(value[0])}" if view.metric and value else ""
                reason = shown(row.status.reason) if state != State.FAILED else ""  # failures are listed at the end
                parts = [f"[{ended}/{len(rows)}]", row.id[:ID_LENGTH], state, label(view, row), result, reason]
                click.echo(" ".join(filter(None, parts)), err=quiet)

    yield print_changes
