"""`sweep metrics FILE LOG`: trying a trainer's patterns on any log."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweep_tool.capture.csv_files import parse_rows
from sweep_tool.capture.output import Extractor, Lines, renamed
from sweep_tool.capture.tensorboard import Events, require_tensorboard
from sweep_tool.errors import SweepError
from sweep_tool.sweepfile.schema import Trainer


@dataclass
class Caught:
    rows: list[dict[str, Any]]
    matches: dict[str, int]  # how many lines each pattern and sign matched


def try_on(trainer: Trainer, path: Path) -> Caught:
    """Read metrics from a log, a CSV file or a folder of TensorBoard events, as a worker would."""
    sources = trainer.metrics
    if path.is_dir():
        require_tensorboard()
        return Caught([renamed(row, sources) for row in Events(path, 0, float("inf")).read()], {})
    if not path.is_file():
        raise SweepError(f"{path}: no such file")
    if path.suffix.lower() == ".csv":
        rows = [renamed(row, sources) for row in parse_rows(path.read_bytes(), is_whole=True) if row]
        return Caught(rows, {})
    if not (sources.patterns or sources.dicts):
        raise SweepError("this trainer reads nothing from its output; set trainer.metrics.patterns or dicts")
    caught = Caught([], dict.fromkeys([*sources.patterns, *trainer.sign_patterns], 0))
    lines, extractor = Lines(path), Extractor(sources)
    while (chunk := lines.read(final=True)) is not None:
        caught.rows += [row for line in chunk for row in extractor.rows(line)]
        for pattern in caught.matches:
            caught.matches[pattern] += sum(1 for line in chunk if re.search(pattern, line))
    return caught
