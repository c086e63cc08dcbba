"""Deciding how an attempt ended, and whether its run goes on by itself."""

import re
import signal
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from sweep_tool.errors import suggest
from sweep_tool.planning.run import Run
from sweep_tool.run.attempt.causes import SAYS_OUT_OF_MEMORY, cause_of_crash
from sweep_tool.run.attempt.progress import has_checkpoint, has_progressed, mark_of_saves
from sweep_tool.run.metrics.paths import Placeholders
from sweep_tool.spec.schema.trainer import Trainer
from sweep_tool.store.metrics import UNREADABLE, LastValues, last_values, latest
from sweep_tool.store.records import Claim, Ending, State, Step, StopNote
from sweep_tool.store.runs import Attempt
from sweep_tool.store.state import divergence

MAX_LOSSES = 3  # attempts in a row that may end without progress, before the run fails
OUT_OF_MEMORY = "out of memory"  # begins the reason

_DISK_FULL = re.compile(r"No space left on device|Disk quota exceeded")
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_ABORTS = (signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS)
_IN_TEARDOWN = re.compile(r"SIGABRT|SIGSEGV|NCCL|process.?group|terminate called|Fatal Python|teardown|shutdown", re.I)


@dataclass(frozen=True)
class Exit:
    """What a worker saw of a trainer that it had not asked to stop."""

    code: int
    node: int = 0  # where that code came from
    nodes: int = 1
    metric: str | None = None  # that it had to report
    finished: bool | None = None  # whether the trainer's `finished` sign is met; None if it has none
    diverged: bool = False  # its `diverged` sign is met
    killed_for_memory: bool = False
    last_step: float | None = None  # that it should reach
    stall: str | None = None  # why the worker ended it, if it hung after finishing. Its `code` is then made up.
    survived: Mapping[Path, int] = field(default_factory=dict)  # see `cause_of_crash`

    @property
    def signal_number(self) -> int:
        return -self.code if self.code < 0 else self.code - 128  # a shell reports a signal as 128 and its number


def has_finished(seen: Exit, last: LastValues) -> bool:
    """Say whether something other than its exit code shows that a trainer reached its end."""
    if seen.finished is not None:
        return seen.finished and (not seen.metric or seen.metric in last.reports)
    _, step = last.reports.get(f"{seen.metric}.last") or last.reports.get(seen.metric or "", [None, None])
    reached = step if seen.metric else last.reached
    return bool(seen.last_step and reached is not None and reached >= seen.last_step)


def judge(attempt: Attempt, seen: Exit, last: LastValues) -> StopNote:
    """Decide the state of an attempt whose trainer ended by itself."""
    if reason := divergence(last.breakdowns, seen.metric):
        return StopNote(State.DIVERGED, reason)
    if seen.diverged:
        return StopNote(State.DIVERGED, "the trainer's sign of divergence appeared")
    if seen.code:
        error = cause_of_crash(attempt, seen.node, seen.nodes, seen.survived)
        crash = _judge_crash(seen, error)
        # Without a sign, any other error after the last step may have cost it its last checkpoint.
        was_tidying_up = seen.finished or seen.signal_number in _ABORTS or _IN_TEARDOWN.search(error)
        if was_tidying_up and has_finished(seen, last):
            return StopNote(State.DONE, f"after it had finished: {crash.reason}")
        return crash
    if seen.finished is False:
        return StopNote(State.FAILED, "exit code 0, but the trainer's `finished` sign never appeared")
    if seen.metric and not isinstance(last.reports.get(seen.metric, [None])[0], int | float):
        return StopNote(State.FAILED, f"no metric: it never reported a number for {seen.metric}{_hint(seen, last)}")
    earlier_steps = [step for _, step in last.reports.values() if step is not None]
    if last.reached is None and earlier_steps and seen.last_step and not seen.finished:
        step, before = max(earlier_steps), attempt.previous_ending()
        ended_by_itself_twice = before and before.exit_code == 0  # so this is its end, and its row is held
        if step < seen.last_step - 1 and not ended_by_itself_twice:  # a trainer may count its steps from 0
            reason = f"resumed and exited 0 without a report, at step {step:g} of {seen.last_step:g}"
            return StopNote(State.FAILED, reason)
    return StopNote(State.DONE, f"after it had finished: {seen.stall}" if seen.stall else "")


def _hint(seen: Exit, last: LastValues) -> str:
    remedy = "; mend the trainer's `metrics`, and a launch reads its log again"
    if caught := last.reports.get(f"{seen.metric}{UNREADABLE}"):
        return f", only {caught[0]!r}{remedy}"
    return suggest(seen.metric or "", last.reports) or remedy


def _judge_crash(seen: Exit, error: str) -> StopNote:
    if seen.killed_for_memory or SAYS_OUT_OF_MEMORY.search(error):
        return StopNote(State.FAILED, f"{OUT_OF_MEMORY}: {error}".removesuffix(": "))
    if _DISK_FULL.search(error):
        return StopNote(State.INTERRUPTED, f"the disk is full: {error}", is_disk_full=True)
    if seen.signal_number in _FROM_OUTSIDE:
        return StopNote(State.INTERRUPTED, f"ended by {signal.Signals(seen.signal_number).name}", is_loss=True)
    how = f"signal {-seen.code} ({signal.strsignal(-seen.code)})" if seen.code < 0 else f"exit code {seen.code}"
    where = f" on node {seen.node}" if seen.node else ""
    return StopNote(State.FAILED, f"{how}{where}: {error}".removesuffix(": "), is_mishap=True)


def furthest_step(last: LastValues, before: Ending | None) -> Step:
    """Return the highest step that an attempt, or any before it, has reached."""
    steps = [last.reached, before.furthest if before else None]
    return max((step for step in steps if step is not None), default=None)


class Conclusion(NamedTuple):
    ending: Ending
    note: StopNote  # why the attempt ended
    keeps_earlier_reports: bool  # so it went on from earlier attempts, and did not start again
    has_left_nothing: bool  # it failed before it reported or saved anything


def conclude(
    run: Run, attempt: Attempt, claim: Claim, values: Placeholders, cause: StopNote | Exit, seconds: float
) -> Conclusion:
    """Work out an attempt's ending, from why it was stopped or else from how its trainer exited."""
    last = last_values(attempt)
    note = cause if isinstance(cause, StopNote) else judge(attempt, cause, last)
    before = attempt.previous_ending() or Ending(State.NEW, 0)
    furthest = furthest_step(last, before)
    has_reported = attempt.number in last.attempts
    looks_at_saves = (furthest is None or not has_reported) and note.state in (State.FAILED, State.INTERRUPTED)
    ending = Ending(
        state=note.state,
        attempt=attempt.number,
        reason=note.reason or None,
        exit_code=cause.code if isinstance(cause, Exit) and not cause.stall else None,
        ended=time.time(),
        seconds=round(before.seconds + seconds, 3),
        gpu_seconds=round(before.gpu_seconds + seconds * claim.gpus, 3),
        metrics=last.reports,
        inherited=last.inherited,
        breakdowns=last.breakdowns,
        furthest=furthest,
        began=before.began if last.began is None else last.began,
        stride=max(before.stride, (furthest or 0) - (before.furthest or 0)),
        saved=mark_of_saves(attempt, seconds) if looks_at_saves else None,
        pace=before.pace,
        gpu_kind=claim.gpu_kind,
    )
    has_trained = has_reported or (ending.saved is not None and isinstance(cause, Exit))  # not only when asked to save
    ending.saved = ending.saved or before.saved
    has_exited_early = isinstance(cause, Exit) and _has_exited_early(run.trainer, attempt, cause, ending, before)
    if note.state == State.INTERRUPTED:
        _count_loss(ending, before, note, can_resume=run.trainer.resume is not False)
    elif note.is_mishap and has_trained and has_checkpoint(run, attempt, values):
        _try_again(ending, before, run.trainer.retries)
    elif has_exited_early and has_checkpoint(run, attempt, values):
        _carry_on(ending, before, run.trainer)
    # After exit code 0 its logs may yet give a result, once the patterns are mended.
    return Conclusion(
        ending,
        note,
        keeps_earlier_reports=bool(last.attempts - {attempt.number}),
        has_left_nothing=note.state == State.FAILED and ending.exit_code != 0 and not has_trained,
    )


def _count_loss(ending: Ending, before: Ending, note: StopNote, *, can_resume: bool) -> None:
    """Count an interruption that brought no progress, and fail the run if there have been too many in a row."""
    ending.retries = before.retries
    if not (has_progressed(ending, before) and can_resume):
        ending.losses = before.losses + 1 if note.is_loss else before.losses
    if ending.losses >= MAX_LOSSES:
        _give_up(ending, f"lost {MAX_LOSSES} times without progress; the last time: {note.reason}")


def _try_again(ending: Ending, before: Ending, most: int) -> None:
    """Let a run that has crashed or stalled go on from its checkpoint, unless that has been tried often enough."""
    ending.losses = 1 if has_progressed(ending, before) else before.losses + 1
    ending.retries = before.retries + 1
    if ending.losses >= MAX_LOSSES:
        _give_up(ending, f"{ending.reason} ({MAX_LOSSES} attempts got no further)")
    elif ending.retries > most:
        _give_up(ending, f"{ending.reason} (after {most} retries)" if most else ending.reason)
    else:
        ending.state = State.INTERRUPTED


def _give_up(ending: Ending, reason: str | None) -> None:
    """The counts start again if the user retries the run."""
    ending.state, ending.reason, ending.losses, ending.retries = State.FAILED, reason, 0, 0


def _carry_on(ending: Ending, before: Ending, trainer: Trainer) -> None:
    if trainer.steps and ending.furthest is not None:
        ending.state, ending.retries = State.INTERRUPTED, before.retries
        ending.reason = f"exit code 0 at step {ending.furthest:g} of {trainer.steps:g}"
    else:  # it has no last step that would bound the attempts
        _try_again(ending, before, trainer.retries)


def _has_exited_early(trainer: Trainer, attempt: Attempt, seen: Exit, ending: Ending, before: Ending) -> bool:
    """Say whether a trainer has exited 0 on its way, as at a time limit of its own."""
    if seen.code or seen.finished or ending.state == State.DIVERGED or not has_progressed(ending, before):
        return False
    lacks_its_sign = seen.finished is False
    if not trainer.steps or ending.furthest is None or trainer.metrics.wandb:  # whose steps may only count calls
        return lacks_its_sign and bool(trainer.resume)
    if not (trainer.resume or lacks_its_sign):  # it might train it all again, only to end in the same way
        return False
    left = trainer.steps - ending.furthest
    return left > 1 and left >= _steps_between_reports(attempt)


def _steps_between_reports(attempt: Attempt) -> float:
    steps = sorted({report.step for report in latest(attempt) if report.step is not None})
    return steps[-1] - steps[-2] if len(steps) > 1 else 0
