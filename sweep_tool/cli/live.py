"""Progress while a launch waits: a live display on a terminal, and plain lines in a pipe."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import click
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from sweep_tool.choose.history import TRUNK
from sweep_tool.choose.rows import Row, one_per_run
from sweep_tool.cli.printing import shown
from sweep_tool.cli.summaries import ID_LENGTH, counts
from sweep_tool.status.estimate import progress, time_left
from sweep_tool.status.view import View
from sweep_tool.store.records import State
from sweep_tool.text import span
from sweep_tool.watch.outlooks import Outlook, Outlooks

_FIRST_FORECAST = 2.0  # seconds
_STOPPING = "Stopping: the runs have their grace time to save, if they can. Press Ctrl-C again to leave them to it."


@contextmanager
def display(
    view: View, ids: set[str], is_stopped: Callable[[], bool], *, quiet: bool
) -> Iterator[Callable[[View], None]]:
    """Give a function that shows the runs in `ids`, to call with each view. `quiet` keeps standard output free."""

    def own_rows(view: View) -> list[Row]:
        return one_per_run(row for row in view.with_ancestors if row.id in ids)

    if quiet or not sys.stdout.isatty():
        lines = _Lines(view, quiet=quiet)
        yield lambda view: lines.print_changes(view, own_rows(view), is_stopped=is_stopped())
        return
    console, forecasts = Console(), _Forecasts()
    with Live(console=console, auto_refresh=False, transient=True) as live:

        def draw(view: View) -> None:
            parts = [_screen(view, own_rows(view), forecasts.now(view), console.height)]
            if is_stopped():
                parts.append(Text(_STOPPING, "yellow"))
            live.update(Group(*parts), refresh=True)

        yield draw


class _Forecasts:
    """The running runs' outlooks, renewed only so often that they take a tenth of the time."""

    def __init__(self) -> None:
        self.outlooks = Outlooks()
        self.latest: dict[str, Outlook] = {}
        self.due = time.monotonic() + _FIRST_FORECAST

    def now(self, view: View) -> dict[str, Outlook]:
        if (began := time.monotonic()) > self.due:
            self.latest = {row.id: outlook for row, outlook in self.outlooks.of(view)}
            self.due = began + max(_FIRST_FORECAST, 10 * (time.monotonic() - began))
        return self.latest


def _label(view: View, row: Row) -> str:
    words = [f"{name}={shown(row.params[name])}" for name in (*view.varied, TRUNK) if name in row.params]
    if ancestor := view.ancestors.get(row.id):
        words.insert(0, f"({shown(ancestor.run.sweep)})")
    return " ".join(words)


def _screen(view: View, rows: list[Row], outlooks: dict[str, Outlook], height: int) -> RenderableType:
    running = [(row, progress(view, row)) for row in rows if row.status.state == State.RUNNING]
    waiting = [row for row in rows if row.status.wanted and row.status.state != State.RUNNING]
    summary = counts(rows)
    if left := time_left(view, running, waiting, time.time()):
        summary += f"; about {span(max(1, left))} left"
    ended = len(rows) - len(running) - len(waiting) + sum(reached.share or 0 for _, reached in running)
    head = Table.grid(padding=(0, 2))
    head.add_row(Text(shown(view.name), "bold"), ProgressBar(len(rows), ended, width=20), Text.from_ansi(summary))
    body = Table.grid(padding=(0, 2), pad_edge=True)
    for row, reached in running[: max(1, height - 4)]:
        outlook = replace(outlooks.get(row.id, Outlook(reached=reached)), reached=reached)
        parts = [f"{reached.how_far:>4}", f"{shown(reached.loss):11}"]
        if reached.trouble:
            parts.append(f"OFF TRACK: {reached.trouble}")
        elif outlook.forecast:
            parts.append(f"→ {outlook.forecast.value:.4g} {'OFF TRACK' if outlook.why_off else 'on track'}")
        parts += [outlook.time_text, _label(view, row), shown(row.status.reason)]
        body.add_row(
            Text(row.id[:ID_LENGTH], "dim", no_wrap=True),
            ProgressBar(1, reached.share or 0, width=10),
            Text("  ".join(filter(None, parts)), "red" if outlook.why_off else "", no_wrap=True, overflow="ellipsis"),
        )
    if waiting and not running:
        body.add_row(Text(shown(waiting[0].status.reason), "dim"))
    return Group(head, body)


class _Lines:
    """Prints a line whenever a run starts or ends."""

    def __init__(self, view: View, *, quiet: bool) -> None:
        self.quiet = quiet
        self.said = set(map(_stage, view.with_ancestors))
        self.said_stopping = False

    def print_changes(self, view: View, rows: list[Row], *, is_stopped: bool) -> None:
        if is_stopped and not self.said_stopping:
            self.said_stopping = True
            click.echo(_STOPPING, err=True)
        ended = sum(1 for row in rows if not row.status.wanted and row.status.state != State.NEW)
        for row in rows:
            if _stage(row) not in self.said and row.status.state not in (State.NEW, State.QUEUED):
                self.said.add(_stage(row))
                click.echo(f"[{ended}/{len(rows)}] {self._describe(view, row)}", err=self.quiet)

    def _describe(self, view: View, row: Row) -> str:
        state, metric = row.status.state, view.metric
        parts = [row.id[:ID_LENGTH], state, _label(view, row)]
        if metric and state == State.DONE and metric.name in (reports := view.metrics(row)):
            value, _ = reports[metric.name]
            parts.append(f"{metric.name}={shown(value)}")
        if state != State.FAILED:  # the reasons of failures are listed at the end
            parts.append(shown(row.status.reason))
        return " ".join(filter(None, parts))


def _stage(row: Row) -> tuple[str, State, int]:
    return row.id, row.status.state, row.status.record.attempts
