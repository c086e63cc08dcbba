"""Follows what an unmodified trainer writes, and turns it into the attempt's metrics."""

import json
import math
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweep_tool.errors import SweepError
from sweep_tool.planning.run import Run
from sweep_tool.run.metrics.logger_files import (
    Events,
    LoggerFiles,
    Namesakes,
    csv_rows,
    json_object,
    json_rows,
    require_tensorboard,
)
from sweep_tool.run.metrics.output import Extractor, Lines, renamed
from sweep_tool.run.metrics.paths import FRAMEWORK_LOG, WANDB_LOG, Placeholders, matches
from sweep_tool.spec.language.values import fill
from sweep_tool.spec.schema.trainer import Sign, Trainer
from sweep_tool.store.metrics import BY_SWEEP, BY_TRAINER
from sweep_tool.store.runs import Attempt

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
        self.framework_log = Lines(attempt.file(FRAMEWORK_LOG)) if self.sources.framework else None
        self.logged: set[str] = set()  # the names in that log
        folders = [Path(self.values["root"], fill(each, self.values)) for each in [self.sources.tensorboard] if each]
        self.events = Events(folders, since, self.until)
        patterns = {csv_rows: self.sources.csv, json_rows: self.sources.history}
        self.files = {pattern: LoggerFiles(parse, since) for parse, pattern in patterns.items() if pattern}
        self.files_due = 0.0

    def pump(self, *, final: bool = False) -> bool:
        """Read for a moment, and return True if nothing is left. `final` says that the trainer has ended."""
        deadline = time.monotonic() + _TURN
        while self.framework_log and (chunk := self.framework_log.read(final=final)) is not None:
            rows = [renamed(json_object(line), self.sources) for line in chunk]
            self.logged.update(*rows)
            self._write(rows)
        for lines, extractor in self.streams:
            while (chunk := lines.read(final=final)) is not None:
                for pattern, compiled in list(self.unseen.items()):
                    if any(map(compiled.search, chunk)):
                        del self.unseen[pattern]
                if self.sources.patterns or self.sources.dicts:
                    self._write(self._not_logged(row) for line in chunk for row in extractor.rows(line))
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

    def _not_logged(self, printed: dict[str, Any]) -> dict[str, Any]:
        """Leave out what the framework has logged, since it prints a rounded copy."""
        own = {name: value for name, value in printed.items() if name not in self.logged and name != "step"}
        return {"step": printed["step"], **own} if own else {}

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


# `sweep metrics FILE LOG`: trying a trainer's patterns on any log.


@dataclass
class Caught:
    rows: list[dict[str, Any]]
    matches: dict[str, int]  # how many lines each pattern and sign matched


def try_on(trainer: Trainer, path: Path) -> Caught:
    """Read metrics from a log, a CSV or JSON file, or a folder of TensorBoard events, as a worker would."""
    sources = trainer.metrics
    if path.is_dir():
        require_tensorboard()
        events = [(folder, renamed(row, sources)) for folder, row in Events([path.absolute()], 0, math.inf).read()]
        namesakes = Namesakes()
        for event in events:  # a first pass finds the names that are shared
            namesakes.told_apart(*event)
        return Caught([namesakes.told_apart(*event) for event in events], {})
    if not path.is_file():
        raise SweepError(f"{path}: no such file")
    if parse := {".csv": csv_rows, ".json": json_rows}.get(path.suffix.lower()):
        return Caught([renamed(row, sources) for row in parse(path.read_bytes(), True) if row], {})
    if not (sources.patterns or sources.dicts):
        raise SweepError("this trainer reads nothing from its output; set trainer.metrics.patterns or dicts")
    caught = Caught([], dict.fromkeys([*sources.patterns, *trainer.sign_patterns], 0))
    lines, extractor = Lines(path), Extractor(sources)
    while (chunk := lines.read(final=True)) is not None:
        caught.rows += [row for line in chunk for row in extractor.rows(line)]
        for pattern in caught.matches:
            caught.matches[pattern] += sum(1 for line in chunk if re.search(pattern, line))
    return caught
