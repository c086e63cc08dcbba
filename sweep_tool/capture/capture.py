"""Follows what an unmodified trainer writes, and turns it into the attempt's metrics."""

import json
import math
import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sweep_tool.capture.logger_files import LoggerFiles, csv_rows, json_object, json_rows
from sweep_tool.capture.namesakes import Namesakes
from sweep_tool.capture.output import Extractor, Lines, renamed
from sweep_tool.capture.paths import WANDB_LOG, Placeholders, matches
from sweep_tool.capture.tensorboard import Events
from sweep_tool.language.values import fill
from sweep_tool.planning.run import Run
from sweep_tool.store.runs import Attempt
from sweep_tool.store.summaries import BY_SWEEP, BY_TRAINER
from sweep_tool.sweepfile.schema.trainer import Sign

_TURN = 0.1  # seconds of reading before the worker gets on with its other work
_FILES_EVERY = 5.0
_SYNCED_FOLDER = "_tensorboard"  # how the hook reports a folder of events that W&B follows


class Capture:
    """It starts from the beginning, so it can also redo the reading for an attempt that has ended.

    `since` and `until` are the attempt's times, which tell its TensorBoard events from those of other attempts.
    """

    def __init__(self, run: Run, attempt: Attempt, values: Placeholders, since: float, until: float = math.inf) -> None:
        self.sources = run.trainer.metrics
        self.values = values
        self.run, self.attempt, self.since, self.until = run, attempt, since, until
        self.target = attempt.captured
        self.namesakes = Namesakes()
        self._begin()

    def _begin(self) -> None:
        run, attempt, since = self.run, self.attempt, self.since
        self.namesakes.is_outdated = False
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
        folders = [Path(self.values["root"], fill(each, self.values)) for each in [self.sources.tensorboard] if each]
        self.events = Events(folders, since, self.until)
        patterns = {csv_rows: self.sources.csv, json_rows: self.sources.history}
        self.files = {pattern: LoggerFiles(parse, since) for parse, pattern in patterns.items() if pattern}
        self.files_due = 0.0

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
                self._write(self._from_wandb(row) for row in map(json_object, chunk))
        if final or time.monotonic() > self.files_due:
            self._read_files(final=final)
        if self.namesakes.is_outdated:
            self._begin()
            return False
        self._write(())  # in case an earlier write failed
        return True

    def _from_wandb(self, row: dict[str, Any]) -> dict[str, Any]:
        if isinstance(row.get(BY_TRAINER), dict):
            return {BY_TRAINER: renamed(row[BY_TRAINER], self.sources)}
        if isinstance(folder := row.get(_SYNCED_FOLDER), str):
            self.events.folders.append(Path(folder))
            return {}
        return renamed(row, self.sources)

    def _read_files(self, *, final: bool) -> None:
        began = time.monotonic()
        if self.events.folders:
            self._write(self._named(*each) for each in self.events.read())
        for pattern, files in self.files.items():
            paths = matches(pattern, self.values, start=self.attempt.cwd)
            self._write(self._named(*each) for each in files.read(paths, final=final))
        self.files_due = began + max(_FILES_EVERY, 20 * (time.monotonic() - began))

    def _named(self, origin: str, row: dict[str, Any]) -> dict[str, Any]:
        return self.namesakes.told_apart(origin, renamed(row, self.sources))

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
