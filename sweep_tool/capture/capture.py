"""Follows what an unmodified trainer writes, and turns it into the attempt's metrics."""

import json
import math
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from sweep_tool.attempt.invocation import RESUMED, WANDB_LOG, matches
from sweep_tool.capture.output import Extractor, Lines, renamed
from sweep_tool.capture.tensorboard import Events
from sweep_tool.language.values import fill
from sweep_tool.planning.run import Run
from sweep_tool.store.runs import Attempt
from sweep_tool.sweepfile.schema import Sign

CAPTURED = "metrics.captured.jsonl"
_TURN = 0.1  # seconds of reading before the worker gets on with its other work
_EVENTS_EVERY = 5.0


class Capture:
    """It starts from the beginning, so it can also redo the reading for an attempt that has ended."""

    def __init__(
        self, run: Run, attempt: Attempt, values: dict[str, Any], since: float, until: float = math.inf
    ) -> None:
        trainer = run.trainer
        self.sources = trainer.metrics
        self.values = values
        self.target = attempt.file(CAPTURED)
        self.target.unlink(missing_ok=True)
        self.unwritten: list[str] = []
        self.unseen = {pattern: re.compile(pattern) for pattern in trainer.sign_patterns}
        before = attempt.previous_ending() if attempt.file(RESUMED).exists() else None
        self.streams: list[tuple[Lines, Extractor]] = []
        if self.sources.patterns or self.sources.dicts or self.unseen:
            for node in reversed(range(run.resources.nodes)):
                for name in ("stderr.log", "stdout.log"):
                    self.streams.append(
                        (
                            Lines(attempt.file(name, node)),
                            Extractor(self.sources, (before.furthest or 0) if before else 0),
                        )
                    )
        self.logged = [
            Lines(attempt.file(WANDB_LOG, node)) for node in range(run.resources.nodes) if self.sources.wandb
        ]
        folder = self.sources.tensorboard
        self.events = folder and Events(Path(values["root"], fill(folder, values)), since, until)
        self.events_due = 0.0

    def pump(self, final: bool = False) -> bool:
        """Read for a moment. True when there is nothing left."""
        deadline = time.monotonic() + _TURN
        for lines, extractor in self.streams:
            while (chunk := lines.read(final)) is not None:
                for pattern, compiled in list(self.unseen.items()):
                    if any(map(compiled.search, chunk)):
                        del self.unseen[pattern]
                if self.sources.patterns or self.sources.dicts:
                    self._write(row for line in chunk for row in extractor.rows(line))
                if time.monotonic() > deadline:
                    return False
        for lines in self.logged:
            while (chunk := lines.read(final)) is not None:
                self._write(renamed(row, self.sources) for row in map(_json_row, chunk))
        if self.events and (final or time.monotonic() > self.events_due):
            self.events_due = time.monotonic() + _EVENTS_EVERY
            self._write(renamed(row, self.sources) for row in self.events.read())
        self._write(())
        return True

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
        return bool(matches(sign.file, self.values)) if sign.file else sign.pattern not in self.unseen


def _json_row(line: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(row := json.loads(line), dict):
            return row
    return {}
