"""`sweep metrics FILE LOG`: trying a trainer's patterns on any log."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweep_tool.capture.logger_files import csv_rows, json_rows
from sweep_tool.capture.namesakes import Namesakes
from sweep_tool.capture.output import Extractor, Lines, renamed
from sweep_tool.capture.tensorboard import Events, require_tensorboard
from sweep_tool.errors import SweepError
from sweep_tool.sweepfile.schema.trainer import Trainer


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
