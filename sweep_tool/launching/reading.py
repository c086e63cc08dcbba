"""Reading metrics after the fact: from any log, to try a trainer's patterns, and again from runs that have ended."""

import re
from collections.abc import Container
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sweep_tool.attempt.invocation import placeholder_values
from sweep_tool.attempt.outcome import conclude
from sweep_tool.attempt.supervisor import exit_seen
from sweep_tool.capture.capture import CAPTURED, Capture
from sweep_tool.capture.output import Extractor, Lines, renamed
from sweep_tool.capture.tensorboard import Events, require_tensorboard
from sweep_tool.errors import SweepError
from sweep_tool.status.index import forget_runs
from sweep_tool.status.view import Row, View
from sweep_tool.store.records import FINISHED, Claim, State
from sweep_tool.store.runs import Attempt
from sweep_tool.sweepfile.schema import Trainer


@dataclass
class Caught:
    rows: list[dict[str, Any]]
    matches: dict[str, int]  # lines, for each pattern and sign


def try_on(trainer: Trainer, path: Path) -> Caught:
    """`path` is a log, or a folder of TensorBoard events."""
    sources = trainer.metrics
    if path.is_dir():
        require_tensorboard()
        return Caught([renamed(row, sources) for row in Events(path, 0, float("inf")).read()], {})
    if not path.is_file():
        raise SweepError(f"{path}: no such file")
    if not (sources.patterns or sources.dicts):
        raise SweepError("this trainer reads nothing from its output; set trainer.metrics.patterns or dicts")
    caught = Caught([], dict.fromkeys([*sources.patterns, *trainer.sign_patterns], 0))
    lines, extractor = Lines(path), Extractor(sources)
    while (chunk := lines.read(final=True)) is not None:
        caught.rows += [row for line in chunk for row in extractor.rows(line)]
        for pattern in caught.matches:
            caught.matches[pattern] += sum(1 for line in chunk if re.search(pattern, line))
    return caught


def read_again(view: View, states: Container[State] = (*FINISHED, State.FAILED)) -> int:
    """Apply today's `metrics` to the logs of runs that exited 0. Returns how many records changed.

    A run that failed only for want of its metric becomes done. A finished run is never made unfinished.
    """
    rows = {row.id: row for row in view.rows if row.run and row.status.state in states}
    changed = sum(_read_again(view, row) for row in rows.values())
    if changed:
        forget_runs(view.store)
        view.refresh(set(rows))
        view.follow()
    return changed


def mend_failures(view: View) -> None:
    """Before a launch: a run that only lacked its metric must not train again if its logs hold it after all."""
    read_again(view, [State.FAILED])


def _read_again(view: View, row: Row) -> bool:
    old = row.status.record.ending
    if not (row.run and old and old.exit_code == 0):
        return False
    last = view.store.attempt(row.id, old.attempt)
    if not last.logs() or (row.run.trainer.metrics.tensorboard and not last.work.exists()):
        return False
    values = placeholder_values(row.run, view.name, view.plan.planner.locations, last)
    before = {attempt: _captured(attempt) for attempt in last.so_far()}
    for attempt in last.so_far():
        claim, ending = attempt.read_claim(), attempt.read_ending()
        capture = Capture(row.run, attempt, values, claim.started if claim else 0, ending.ended if ending else 0)
        capture.finish()
    seen = exit_seen(row.run, capture, 0)
    if old.state in FINISHED:  # its files may have been cleaned away since, so what they showed stands
        by_file = bool(row.run.trainer.diverged and row.run.trainer.diverged.file)
        seen = replace(seen, finished=True, diverged=old.state == State.DIVERGED if by_file else seen.diverged)
    new = conclude(last, Claim("", 0), seen, 0)
    if old.state in FINISHED and (new.state not in FINISHED or not new.metrics):
        for attempt, content in before.items():
            attempt.file(CAPTURED).write_bytes(content)
        return False
    last.amend(replace(old, state=new.state, reason=new.reason, metrics=new.metrics, furthest=new.furthest))
    return (new.state, new.reason, repr(new.metrics)) != (old.state, old.reason, repr(old.metrics))


def _captured(attempt: Attempt) -> bytes:
    return attempt.file(CAPTURED).read_bytes() if attempt.file(CAPTURED).exists() else b""
