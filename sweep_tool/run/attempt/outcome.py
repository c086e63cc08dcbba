"""Deciding how an attempt ended, and recording it."""

import re
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sweep_tool.errors import suggest
from sweep_tool.run.metrics.output import without_colour
from sweep_tool.spec.secrets import redact
from sweep_tool.store.checkpoints import is_log
from sweep_tool.store.files import NOT_FOUND, files_under, modified, tail
from sweep_tool.store.metrics import LastValues, last_values
from sweep_tool.store.records import Claim, Ending, State, Step, StopNote
from sweep_tool.store.runs import Attempt
from sweep_tool.store.state import divergence

# Finding the cause of a crash in a trainer's output. With several ranks, the last error is often only an effect.

SAYS_OUT_OF_MEMORY = re.compile(
    r"out of memory|OutOfMemoryError|\bMemoryError|RESOURCE_EXHAUSTED|oom[-_]kill|STATUS_ALLOC_FAILED|std::bad_alloc|"
    r"can(no|')t allocate memory",
    re.I,
)
# What a rank says when another has died, or when its launcher ends it for that.
OF_ANOTHER_RANK = re.compile(
    r"Connection (closed|reset) by (remote )?peer|remote process exited|ncclRemoteError|Broken ?pipe|"
    r"communicator was aborted|Watchdog caught collective operation timeout|SignalException|DistNetworkError",
    re.I,
)
_ERROR_LINE = re.compile(r"\b\w*(error|exception)\b:|Signal 9 \(SIGKILL\) received", re.I)
_NO_CAUSE = re.compile(r"ChildFailedError|^\s*(raise|except) |CUDA kernel errors might")
_RANK = re.compile(r"^\[(rank|default)(\d+)\]: ?")
_KILLED_RANK = re.compile(r".*(Signal 9 \(SIGKILL\) received)")
_TAIL = 1 << 18  # bytes; eight ranks and their launcher each print a traceback


def cause_of_crash(attempt: Attempt, first_node: int, nodes: int) -> str:
    """Return the line that most likely says what went wrong. `first_node` is the one that was first seen to fail."""
    order = dict.fromkeys([first_node, *range(nodes)])
    outputs = [_lines(attempt, node) for node in order]
    errors = [error for lines in outputs for error in _errors(lines)]
    causes = [error for error in errors if not OF_ANOTHER_RANK.search(error)]
    line = next(iter(causes or errors or outputs[0][-1:]), "")
    return redact(_RANK.sub("", line)).strip()[:300]


def _lines(attempt: Attempt, node: int) -> list[str]:
    texts = (without_colour(tail(attempt.file(name, node), _TAIL)) for name in ("stdout.log", "stderr.log"))
    return [line for text in texts for line in text.splitlines() if line.strip()]


def _errors(lines: list[str]) -> list[str]:
    """Return the last error of each rank, in the order in which they failed. That of lines with no rank comes last."""
    by_rank: dict[str | None, str] = {}
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        marked = _RANK.match(line)
        rank, text = marked and marked[2], _RANK.sub("", line)
        if not _ERROR_LINE.search(text) or _NO_CAUSE.search(text):
            continue
        if text.strip() == "Last error:":  # NCCL's detail is on the next line, which may be empty
            detail = _RANK.sub("", following)
            is_detail = not re.match(r"\s|Traceback|Exception raised|\[?[WE]\d{4} ", detail)
            text = f"{by_rank.get(rank, 'NCCL error:')[:150]} {detail if is_detail else ''}"
        elif killed := _KILLED_RANK.match(text):
            rank, text = "killed", f"a rank was killed: {killed[1]}, as when the host is short of memory"
        elif OF_ANOTHER_RANK.search(text) and rank in by_rank:  # which may follow its own error, as it cleans up
            continue
        by_rank.pop(rank, None)
        by_rank[rank] = text
    return [by_rank[rank] for rank in sorted(by_rank, key=lambda rank: (rank == "killed", rank is None))]


# The main part.

MAX_LOSSES = 3  # attempts in a row that may be killed without progress, before the run fails
OUT_OF_MEMORY = "out of memory"  # begins the reason

_DISK_FULL = re.compile(r"No space left on device|Disk quota exceeded")
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


@dataclass(frozen=True)
class Exit:
    """What a worker saw of a trainer that it had not asked to stop."""

    code: int
    node: int = 0  # where that code came from
    nodes: int = 1
    metric: str | None = None  # that it had to report
    finished: bool = True  # the trainer's `finished` sign is met, or it has none
    diverged: bool = False  # its `diverged` sign is met
    killed_for_memory: bool = False
    last_step: float | None = None  # that it should reach, where nothing else shows that it has finished


def judge(attempt: Attempt, seen: Exit, last: LastValues) -> StopNote:
    """Decide the state of an attempt whose trainer ended by itself."""
    if reason := divergence(last.breakdowns, seen.metric):
        return StopNote(State.DIVERGED, reason)
    if seen.diverged:
        return StopNote(State.DIVERGED, "the trainer's sign of divergence appeared")
    if seen.code:
        return _judge_crash(seen, cause_of_crash(attempt, seen.node, seen.nodes))
    if not seen.finished:
        return StopNote(State.FAILED, "exit code 0, but the trainer's `finished` sign never appeared")
    if seen.metric:
        value, _ = last.reports.get(seen.metric, (None, None))
        if not isinstance(value, int | float):
            remedy = "; mend the trainer's `metrics`, and a launch reads its log again"
            hint = suggest(seen.metric, last.reports) or remedy
            return StopNote(State.FAILED, f"no metric: it never reported a number for {seen.metric}{hint}")
    earlier_steps = [step for _, step in last.reports.values() if step is not None]
    if last.reached is None and earlier_steps and seen.last_step:
        step = max(earlier_steps)
        if step < seen.last_step - 1:  # a trainer may count its steps from 0
            reason = f"resumed and exited 0 without a report, at step {step:g} of {seen.last_step:g}"
            return StopNote(State.FAILED, reason)
    return StopNote(State.DONE, "")


def _judge_crash(seen: Exit, error: str) -> StopNote:
    if seen.killed_for_memory or SAYS_OUT_OF_MEMORY.search(error):
        return StopNote(State.FAILED, f"{OUT_OF_MEMORY}: {error}".removesuffix(": "))
    if _DISK_FULL.search(error):
        return StopNote(State.INTERRUPTED, f"the disk is full: {error}", is_disk_full=True)
    number = -seen.code if seen.code < 0 else seen.code - 128  # a shell reports a signal as 128 and its number
    if number in _FROM_OUTSIDE:
        return StopNote(State.INTERRUPTED, f"ended by {signal.Signals(number).name}", is_loss=True)
    how = f"signal {-seen.code} ({signal.strsignal(-seen.code)})" if seen.code < 0 else f"exit code {seen.code}"
    where = f" on node {seen.node}" if seen.node else ""
    return StopNote(State.FAILED, f"{how}{where}: {error}".removesuffix(": "))


def furthest_step(last: LastValues, before: Ending | None) -> Step:
    """Return the highest step that an attempt, or any before it, has reached."""
    steps = [last.reached, before.furthest if before else None]
    return max((step for step in steps if step is not None), default=None)


class Conclusion(NamedTuple):
    ending: Ending
    note: StopNote  # from which the ending has its state
    keeps_earlier_reports: bool  # so it went on from earlier attempts, and did not start again
    has_left_nothing: bool  # it failed before it reported or saved anything


def conclude(attempt: Attempt, claim: Claim, cause: StopNote | Exit, seconds: float, *, can_resume: bool) -> Conclusion:
    """Work out an attempt's ending, from why it was stopped or else from how its trainer exited."""
    last = last_values(attempt)
    note = cause if isinstance(cause, StopNote) else judge(attempt, cause, last)
    before = attempt.previous_ending() or Ending(State.NEW, 0)
    ending = Ending(
        state=note.state,
        attempt=attempt.number,
        reason=note.reason or None,
        exit_code=cause.code if isinstance(cause, Exit) else None,
        ended=time.time(),
        seconds=round(before.seconds + seconds, 3),
        gpu_seconds=round(before.gpu_seconds + seconds * claim.gpus, 3),
        metrics=last.reports,
        inherited=last.inherited,
        breakdowns=last.breakdowns,
        furthest=furthest_step(last, before),
        pace=before.pace,
        gpu_kind=claim.gpu_kind,
    )
    if note.state == State.INTERRUPTED:
        _count_loss(ending, before, note, attempt, seconds, can_resume=can_resume)
    # After exit code 0 its logs may yet give a result, once the patterns are mended.
    failed_in_silence = note.state == State.FAILED and ending.exit_code != 0 and attempt.number not in last.attempts
    return Conclusion(
        ending,
        note,
        keeps_earlier_reports=bool(last.attempts - {attempt.number}),
        has_left_nothing=failed_in_silence and not _saved_anything(attempt, seconds),
    )


def _count_loss(
    ending: Ending, before: Ending, note: StopNote, attempt: Attempt, seconds: float, *, can_resume: bool
) -> None:
    """Count an interruption that brought no progress, and fail the run if there have been too many in a row."""
    reports_steps = ending.furthest is not None
    progressed = ending.furthest != before.furthest if reports_steps else _saved_anything(attempt, seconds)
    if not (progressed and can_resume):
        ending.losses = before.losses + 1 if note.is_loss else before.losses
    if ending.losses >= MAX_LOSSES:
        ending.state, ending.losses = State.FAILED, 0
        ending.reason = f"lost {MAX_LOSSES} times without progress; the last time: {note.reason}"


def _saved_anything(attempt: Attempt, seconds: float) -> bool:
    """Say whether the trainer saved a file other than a log after its start-up. Without steps, that is progress."""
    started = (modified(attempt.file("claim.json")) or 0) + max(1.0, seconds / 10)
    return any(_changed_since(path, started) for path in saved_files(attempt))


def _changed_since(path: Path, moment: float) -> bool:
    with suppress(*NOT_FOUND):
        return path.lstat().st_mtime > moment
    return False


def saved_files(attempt: Attempt) -> Iterator[Path]:
    """Yield what the run's trainer has saved in its own folders, apart from logs."""
    for folder in (attempt.work, attempt.cwd_levels[-1]):
        for path in files_under(folder):
            if not (is_log(path.name) or path.suffix == ".pyc" or path.is_symlink()):
                yield path


def last_activity(attempt: Attempt) -> float:
    """Return when a trainer last printed or reported anything, on the file server's clock."""
    paths = [attempt.file("claim.json"), *attempt.logs(), *attempt.path.glob("metrics*.jsonl")]
    return max(modified(path) or 0 for path in paths)


def memory_kills() -> int:
    """Count how often the kernel has killed a process for memory in the control groups around this one."""
    count = 0
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            if controller in ("", "memory"):
                name = "memory.oom_control" if controller else "memory.events"
                text = Path(f"/sys/fs/cgroup/{controller}{group}/{name}").read_text()
                count += sum(map(int, re.findall(r"^oom_kill (\d+)", text, re.M)))
    return count
