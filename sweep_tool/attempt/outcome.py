"""Deciding how an attempt ended, and recording it."""

import math
import os
import re
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sweep_tool.errors import suggest
from sweep_tool.language.secrets import redact
from sweep_tool.store.files import modified, tail
from sweep_tool.store.metrics import Last, Step, last_values
from sweep_tool.store.records import Claim, Ending, State, StopNote
from sweep_tool.store.runs import Attempt

MAX_LOSSES = 3
DISK_FULL = "the disk is full"
LOSS_NAMES = ("loss", "train_loss")

_OUT_OF_MEMORY = re.compile(r"out of memory|OutOfMemoryError|\bMemoryError|RESOURCE_EXHAUSTED|oom[-_]kill", re.I)
_DISK_FULL = re.compile(r"No space left on device|Disk quota exceeded")
_ERROR_LINE = re.compile(r"\b\w*(error|exception)\b:", re.I)
_LOG = re.compile(r"\.(log|txt|out|err|csv|jsonl|wandb)$|tfevents")
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


@dataclass(frozen=True)
class Exit:
    """What a worker saw of a trainer that it had not asked to stop."""

    code: int
    node: int = 0  # where that code came from
    metric: str | None = None  # that it had to report
    finished: bool = True  # the trainer's `finished` sign is met, or it has none
    diverged: bool = False  # its `diverged` sign is met
    killed_for_memory: bool = False
    last_step: float | None = None  # that it should reach, where nothing else shows that it has finished


def last_error(attempt: Attempt, node: int = 0) -> str:
    """The line of a trainer's output that most likely says what went wrong."""
    stderr, stdout = (tail(attempt.file(name, node)).splitlines() for name in ("stderr.log", "stdout.log"))
    named = [line for line in stdout + stderr if _ERROR_LINE.search(line) and "ChildFailedError" not in line]
    lines = named or [line for line in stdout + stderr if line.strip()]
    return re.sub(r"\x1b\[[\d;]*m|^\[rank\d+\]: ", "", redact(lines[-1])).strip()[:300] if lines else ""


def not_finite(metrics: Last, name: str) -> str | None:
    """Says so, if that is the metric's last value."""
    value, step = metrics.get(name, (0, None))
    if isinstance(value, float) and not math.isfinite(value):
        return f"{name} is {value}" + ("" if step is None else f" at step {step}")
    return None


def judge(attempt: Attempt, seen: Exit, metrics: Last, reached: Step) -> StopNote:
    for name in (seen.metric, *LOSS_NAMES):
        if why := name and not_finite(metrics, name):
            return StopNote(State.DIVERGED, why)
    if seen.diverged:
        return StopNote(State.DIVERGED, "the trainer's sign of divergence appeared")
    if seen.code:
        return _judge_crash(seen, last_error(attempt, seen.node))
    if not seen.finished:
        return StopNote(State.FAILED, "exit code 0, but the trainer's `finished` sign never appeared")
    if seen.metric and not isinstance(metrics.get(seen.metric, [None])[0], int | float):
        hint = suggest(seen.metric, metrics) or "; mend the trainer's `metrics`, and a launch reads its log again"
        return StopNote(State.FAILED, f"no metric: it never reported a number for {seen.metric}{hint}")
    earlier = max((step for _, step in metrics.values() if step is not None), default=None)
    if (
        reached is None and earlier is not None and seen.last_step and earlier < seen.last_step - 1
    ):  # it may count from 0
        return StopNote(
            State.FAILED, f"resumed and exited 0 without a report, at step {earlier:g} of {seen.last_step:g}"
        )
    return StopNote(State.DONE, "")


def _judge_crash(seen: Exit, error: str) -> StopNote:
    if seen.killed_for_memory or _OUT_OF_MEMORY.search(error):
        return StopNote(State.FAILED, f"out of memory: {error}".removesuffix(": "))
    if _DISK_FULL.search(error):
        return StopNote(State.INTERRUPTED, f"{DISK_FULL}: {error}")
    number = -seen.code if seen.code < 0 else seen.code - 128  # a shell reports a signal as 128 and its number
    if number in _FROM_OUTSIDE:
        return StopNote(State.INTERRUPTED, f"ended by {signal.Signals(number).name}", is_loss=True)
    how = f"signal {-seen.code} ({signal.strsignal(-seen.code)})" if seen.code < 0 else f"exit code {seen.code}"
    where = f" on node {seen.node}" if seen.node else ""
    return StopNote(State.FAILED, f"{how}{where}: {error}".removesuffix(": "))


def conclude(attempt: Attempt, claim: Claim, cause: StopNote | Exit, seconds: float, can_resume: bool = True) -> Ending:
    """The ending of an attempt, from why it was stopped or else from how it exited."""
    metrics, reached = last_values(attempt)
    note = cause if isinstance(cause, StopNote) else judge(attempt, cause, metrics, reached)
    before = attempt.previous_ending() or Ending(State.NEW, 0)
    ending = Ending(
        state=note.state,
        attempt=attempt.number,
        reason=note.reason or None,
        exit_code=cause.code if isinstance(cause, Exit) else None,
        ended=time.time(),
        seconds=round(before.seconds + seconds, 3),
        gpu_seconds=round(before.gpu_seconds + seconds * claim.gpus, 3),
        code=list(dict.fromkeys(filter(None, [*before.code, claim.code]))),
        metrics=metrics,
        furthest=max((step for step in (reached, before.furthest) if step is not None), default=None),
    )
    if note.state == State.INTERRUPTED:
        progressed = (
            ending.furthest != before.furthest if ending.furthest is not None else _saved_anything(attempt, seconds)
        )
        ending.losses = 0 if progressed and can_resume else before.losses + note.is_loss
        if ending.losses >= MAX_LOSSES:
            ending.state, ending.losses = State.FAILED, 0
            ending.reason = f"lost {MAX_LOSSES} times without progress; the last time: {note.reason}"
    return ending


def _saved_anything(attempt: Attempt, seconds: float) -> bool:
    """The only sign of progress from a trainer that reports no steps. Logs, and start-up files, are none."""
    started = (modified(attempt.file("claim.json")) or 0) + max(1.0, seconds / 10)
    files = (Path(folder, name) for folder, _, names in os.walk(attempt.work) for name in names)
    return any((modified(path) or 0) > started for path in files if not _LOG.search(path.name))


def last_activity(attempt: Attempt) -> float:
    """When its trainer last printed or reported anything, on the file server's clock."""
    paths = [attempt.file("claim.json"), *attempt.logs(), *attempt.path.glob("metrics*.jsonl")]
    return max(modified(path) or 0 for path in paths)


def memory_kills() -> int:
    """How often the kernel has killed a process for memory in the control groups around this one."""
    count = 0
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            if controller in ("", "memory"):
                name = "memory.oom_control" if controller else "memory.events"
                text = Path(f"/sys/fs/cgroup/{controller}{group}/{name}").read_text()
                count += sum(map(int, re.findall(r"^oom_kill (\d+)", text, re.M)))
    return count
