"""Whether a run is getting anywhere: within an attempt, and from one attempt to the next.

Progress is counted in steps. Only for a trainer that reports none do its saved files stand in for them.
"""

import hashlib
import itertools
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from sweep_tool.planning.run import Run
from sweep_tool.run.metrics.paths import Placeholders, matches
from sweep_tool.spec.language.values import parse_duration
from sweep_tool.store.checkpoints import is_log, is_surely_checkpoint
from sweep_tool.store.files import NOT_FOUND, files_under, modified
from sweep_tool.store.metrics import last_reported, latest
from sweep_tool.store.records import Ending, Step
from sweep_tool.store.runs import Attempt
from sweep_tool.text import span

_JITTER = 0.1  # of the longest stride. Attempts of equal length, from the same start, may differ by so much.
_NUMBERED = re.compile(r"(checkpoint|ckpt|step|iter|iteration|epoch)[-_=]?\d+", re.I)
_MOST_FILES, _LARGEST_COMPARED = 200, 1 << 20  # the latter in bytes
_DEFAULT_STALL = 3600.0  # seconds
_PAUSES = 10  # a default stall is also so many times as long as any pause that the attempt has come out of
_FIRST_LOOK, _LOOK_EVERY = 1.0, 60.0  # seconds between looks, at first and at most


# What a run has saved.


def saved_files(attempt: Attempt) -> Iterator[Path]:
    """Yield what the run's trainer has saved in its own folders, apart from logs."""
    for folder in (attempt.work, attempt.cwd_levels[-1]):
        for path in files_under(folder):
            if not (is_log(path.name) or path.suffix == ".pyc" or path.is_symlink()):
                yield path


def has_checkpoint(run: Run, attempt: Attempt, values: Placeholders) -> bool:
    """Say whether another attempt would have something to go on from."""
    resume = run.trainer.resume
    if resume is None:  # it may find its checkpoint by itself
        return any(is_surely_checkpoint(path.relative_to(attempt.run)) for path in saved_files(attempt))
    return bool(resume and matches(resume.if_exists, values))


def mark_of_saves(attempt: Attempt, seconds: float) -> str | None:
    """Name what an attempt of this length saved after its start-up. Saving the same checkpoint gives the same name."""
    started = (modified(attempt.file("claim.json")) or 0) + max(1.0, seconds / 10)
    marks = (_mark_of(path, attempt, since=started) for path in saved_files(attempt))
    found = sorted(itertools.islice(filter(None, marks), _MOST_FILES))
    return hashlib.sha256(ascii(found).encode()).hexdigest()[:16] if found else None


def _mark_of(path: Path, attempt: Attempt, since: float) -> str | None:
    with suppress(*NOT_FOUND):
        status, name = path.lstat(), str(path.relative_to(attempt.run))
        if status.st_mtime <= since:
            return None
        if _NUMBERED.search(name):
            return name
        is_small = path.is_file() and status.st_size <= _LARGEST_COMPARED
        return f"{name} {hashlib.sha256(path.read_bytes()).hexdigest() if is_small else status.st_mtime_ns}"
    return None


# From one attempt to the next.


def has_progressed(ending: Ending, before: Ending) -> bool:
    """Say whether an attempt took its run further than those before it."""
    if ending.furthest is None:
        return ending.saved not in (None, before.saved)
    gain = ending.furthest - (before.furthest or 0)
    if ending.began is not None and before.began is not None and ending.began <= before.began:
        return gain > _JITTER * before.stride
    return gain > 0 or before.furthest is None


# Within an attempt.


def last_activity(attempt: Attempt) -> float:
    """Return when a trainer last printed or reported anything, on the file server's clock."""
    paths = [attempt.file("claim.json"), *attempt.logs(), *attempt.path.glob("metrics*.jsonl")]
    return max(modified(path) or 0 for path in paths)


class StallWatch:
    """Between its first step and its last, a trainer must move on. Before and after, any output shows life."""

    def __init__(self, run: Run, attempt: Attempt) -> None:
        self.attempt, self.last_step = attempt, run.trainer.steps
        self.limit = parse_duration(run.trainer.stop.stall) if run.trainer.stop.stall else None
        self.step: Step = None
        self.moved = 0.0  # when, on the file server's clock
        self.longest_pause = 0.0
        self.logged: dict[Path, int] = {}  # the size of each log, when the step was last seen to have moved
        self.survived: dict[Path, int] = {}  # their sizes one move earlier. The trainer got past any error in those.
        self.longest_interval = min(_LOOK_EVERY, (self.limit or _DEFAULT_STALL) / 5)
        self.interval = min(_FIRST_LOOK, self.longest_interval)
        self.next_look = time.monotonic() + self.interval

    def is_due(self) -> bool:
        return time.monotonic() >= self.next_look

    def stall(self, now: float, can_resume: Callable[[], bool], has_shown_its_sign: Callable[[], bool]) -> str | None:
        """Say how the trainer has stalled, if it has."""
        self.interval = min(1.5 * self.interval, self.longest_interval)
        self.next_look = time.monotonic() + self.interval
        self._follow_the_step()
        if self.step is None or (self.last_step and self.step >= self.last_step - 1):
            limit = self.limit or _DEFAULT_STALL
            is_stuck = now - last_activity(self.attempt) > limit and (self.limit or has_shown_its_sign())
            return f"stalled: no output and no metrics for {span(limit)}" if is_stuck else None
        limit = self.limit or max(_DEFAULT_STALL, _PAUSES * self.longest_pause)
        if now - self.moved > limit and (self.limit or (can_resume() and not self._has_paused_here_before())):
            return f"stalled: at step {self.step:g} for {span(limit)}"
        return None

    def _follow_the_step(self) -> None:
        steps = [report.step for report in latest(self.attempt) if report.step is not None]
        if steps and steps[-1] != self.step:
            moved = last_reported(self.attempt)
            if self.step is not None:
                self.longest_pause = max(self.longest_pause, moved - self.moved)
            self.step, self.moved = steps[-1], moved
            self.survived, self.logged = self.logged, {log: log.stat().st_size for log in self.attempt.logs()}

    def _has_paused_here_before(self) -> bool:
        """A run that pauses again where an earlier attempt ended is probably in a long evaluation."""
        before = self.attempt.previous_ending()
        return before is not None and before.furthest == self.step
