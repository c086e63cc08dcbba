"""Follows what an unmodified trainer writes, and turns it into the attempt's metrics."""

import json
import math
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from sweep_tool.capture.csv_files import CsvFiles
from sweep_tool.capture.output import Extractor, Lines, renamed
from sweep_tool.capture.paths import WANDB_LOG, Placeholders, matches
from sweep_tool.capture.tensorboard import Events
from sweep_tool.language.values import fill
from sweep_tool.planning.run import Run
from sweep_tool.store.runs import Attempt
from sweep_tool.store.summaries import BY_SWEEP, BY_TRAINER
from sweep_tool.sweepfile.schema import Sign

_TURN = 0.1  # seconds of reading before the worker gets on with its other work
_EVENTS_EVERY = 5.0


class Capture:
    """It starts from the beginning, so it can also redo the reading for an attempt that has ended.

    `since` and `until` are the attempt's times, which tell its TensorBoard events from those of other attempts.
    """

    def __init__(self, run: Run, attempt: Attempt, values: Placeholders, since: float, until: float = math.inf) -> None:
        self.sources = run.trainer.metrics
        self.values = values
        self.target = attempt.captured
        self.target.unlink(missing_ok=True)
        self.unwritten = [json.dumps({BY_SWEEP: self.sources.summary}) + "\n"] if self.sources.summary else []
        self.unseen = {pattern: re.compile(pattern) for pattern in run.trainer.sign_patterns}
        nodes = range(run.resources.nodes)
        self.streams: list[tuple[Lines, Extractor]] = []
        if self.sources.patterns or self.sources.dicts or self.unseen:
            resumed_at = _resumed_at(attempt)
            for node in reversed(nodes):  # the first node's output is read last, so that it wins a tie
                for name in ("stderr.log", "stdout.log"):
                    self.streams.append((Lines(attempt.file(name, node)), Extractor(self.sources, resumed_at)))
        self.wandb_logs = [Lines(attempt.file(WANDB_LOG, node)) for node in nodes] if self.sources.wandb else []
        self.events: Events | None = None
        if folder := self.sources.tensorboard:
            self.events = Events(Path(values["root"], fill(folder, values)), since, until)
        self.events_due = 0.0
        self.csv_files = CsvFiles(since)
        self.csv_due = 0.0
        self.cwd = attempt.cwd

    def pump(self, *, final: bool = False) -> bool:
        """Read for a moment, and return True if nothing is left. `final` says that the trainer has ended."""
        deadline = time.monotonic() + _TURN
        for lines, extractor in self.streams:
            while (chunk := lines.read(final=final)) is not None:
                for pattern, compiled in list(self.unseen.items()):
                    if any(map(compiled.search, chunk)):
                        del self.unseen[pattern]
                if self.sources.patterns or self.sources.dicts:
                    self._write(row for line in chunk for row in extractor.rows(line))
                if time.monotonic() > deadline:
                    return False
        for lines in self.wandb_logs:
            while (chunk := lines.read(final=final)) is not None:
                self._write(self._renamed_row(row) for row in map(_json_row, chunk))
        if self.events and (final or time.monotonic() > self.events_due):
            self.events_due = time.monotonic() + _EVENTS_EVERY
            self._write(renamed(row, self.sources) for row in self.events.read())
        if self.sources.csv and (final or time.monotonic() > self.csv_due):
            self._read_csv(self.sources.csv, final=final)
        self._write(())  # in case an earlier write failed
        return True

    def _renamed_row(self, row: dict[str, Any]) -> dict[str, Any]:
        if isinstance(row.get(BY_TRAINER), dict):
            return {BY_TRAINER: renamed(row[BY_TRAINER], self.sources)}
        return renamed(row, self.sources)

    def _read_csv(self, pattern: str, *, final: bool) -> None:
        began = time.monotonic()
        rows = self.csv_files.read(matches(pattern, self.values, start=self.cwd), final=final)
        self._write(renamed(row, self.sources) for row in rows)
        self.csv_due = began + max(_EVENTS_EVERY, 20 * (time.monotonic() - began))

    def finish(self) -> None:
        while not self.pump(final=True):
            pass

    def _write(self, rows: Iterable[dict[str, Any]]) -> None:
        self.unwritten += [json.dumps(row) + "\n" for row in rows if row]
        if self.unwritten:
            with self.target.open("a") as file:
                file.writelines(self.unwritten)
            self.unwritten = []

    def shows(self, sign: Sign) -> bool:
        """Say whether a sign has appeared."""
        return bool(matches(sign.file, self.values)) if sign.file else sign.pattern not in self.unseen


def _resumed_at(attempt: Attempt) -> float:
    """Return the step from which a trainer that prints no steps is taken to go on."""
    before = attempt.previous_ending() if attempt.was_resumed() else None
    return before.furthest if before and before.furthest else 0


def _json_row(line: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(row := json.loads(line), dict):
            return row
    return {}
