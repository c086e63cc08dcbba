"""The two rules that every part of sweep shares: what state a run is in, and whether it should run."""

import math
from typing import NamedTuple

from sweep_tool.roles import TRAINING_LOSSES
from sweep_tool.store.metrics import broken_down
from sweep_tool.store.records import FINISHED, Reports, State
from sweep_tool.store.runs import RunRecord

CANCELLED_BY_USER = "cancelled by `sweep cancel`"


class Verdict(NamedTuple):
    state: State
    reason: str | None = None


def state_of(record: RunRecord, metric: str | None = None) -> Verdict:
    """Read a run's state from its records.

    `metric` is the metric of the sweep that asks. A run may have finished before that sweep named it, so whether the
    metric diverged is judged again here. Records cannot tell whether a run is queued, or whether the worker of a
    running one is alive; `status/survey.py` adds that.
    """
    ending = record.ending
    if ending and ending.state in FINISHED:
        if ending.was_stopped_as_diverged:
            return Verdict(ending.state, ending.reason)
        breakdowns = broken_down(ending.metrics) | (ending.breakdowns or {})
        if ending.state == State.DIVERGED or metric in breakdowns:
            return Verdict(State.DIVERGED, divergence(breakdowns, metric) or ending.reason)
        return Verdict(ending.state, ending.reason)
    if record.claim:
        return Verdict(State.RUNNING)
    if record.cancelled:
        return Verdict(State.CANCELLED, CANCELLED_BY_USER)
    if ending:
        return Verdict(ending.state, ending.reason)
    return Verdict(State.NEW)


def divergence(breakdowns: Reports, metric: str | None) -> str | None:
    """If the metric or the training loss ended as NaN or infinity, say which did so first, and at what step."""
    names = [name for name in (metric, *TRAINING_LOSSES) if name and name in breakdowns]
    if not names:
        return None
    first = min(names, key=lambda name: math.inf if breakdowns[name][1] is None else breakdowns[name][1])
    value, step = breakdowns[first]
    text = f"{first} is {value}" if step is None else f"{first} is {value} at step {step}"
    return f"{text}, which is how some trainers log NaN" if value == 0 else text


def should_run(state: State, *, retry: bool, prunes: bool) -> bool:
    """Say whether a launch wants a run in this state to go on.

    `retry` is whether the user asked to try this run again, and `prunes` whether it stops runs that are behind.
    """
    if state in FINISHED:
        return False
    if state == State.PRUNED:
        return not prunes
    if state in (State.FAILED, State.CANCELLED):
        return retry
    return True
