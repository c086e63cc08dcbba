"""Stops a run whose loss stays NaN. Under fp16, a NaN may pass once the loss scale has come down."""

import math
from collections.abc import Sequence
from functools import cached_property

from sweep_tool.attempt.supervisor import Task
from sweep_tool.roles import TRAINING_LOSSES
from sweep_tool.store.metrics import Report, broken_down, latest
from sweep_tool.store.records import State, StopNote
from sweep_tool.sweepfile.schema.sections import StopSection
from sweep_tool.worker.stopping.rule import Rule

_FEWEST_REPORTS = 3
_SHARE, _FEWEST_STEPS, _MOST_STEPS = 0.02, 20, 200  # for which a NaN must last


class StaysNan(Rule):
    @cached_property
    def _first_seen(self) -> dict[str, Report]:
        """For each run whose last reports were all broken, the first such report. Only a file's end is read."""
        return {}

    def losers(self, running: Sequence[Task], settings: StopSection) -> dict[str, StopNote]:
        if not settings.nan:
            return {}
        reasons = {task.run.id: self._reason(task) for task in running}
        return {id: StopNote(State.DIVERGED, reason) for id, reason in reasons.items() if reason}

    def _reason(self, task: Task) -> str | None:
        run = task.run
        streak, has_sound_report = _broken_at_the_end(latest(task.attempt), {*TRAINING_LOSSES, run.metric})
        if has_sound_report or not streak:
            self._first_seen.pop(run.id, None)
        if not streak:
            return None
        first, last = self._first_seen.setdefault(run.id, streak[0]), streak[-1]
        name, value = next(iter(first.values.items()))
        if first.step is None or last.step is None:
            return f"{name} is {value}, and stayed so; stopped" if len(streak) >= _FEWEST_STEPS else None
        patience = min(_MOST_STEPS, max(_FEWEST_STEPS, _SHARE * (run.trainer.steps or math.inf)))
        if len({report.step for report in streak}) < _FEWEST_REPORTS or last.step - first.step < patience:
            return None
        return f"{name} is {value} at step {first.step}, and stayed so; stopped at step {last.step}"


def _broken_at_the_end(reports: list[Report], names: set[str | None]) -> tuple[list[Report], bool]:
    """Return the broken values since the last sound loss, and whether there is such a loss.

    Any sound loss counts, because some trainers write NaN for a metric that they did not measure at a step.
    """
    streak: list[Report] = []
    has_sound_report = False
    for step, values in reports:
        broken = broken_down({name: [value, step] for name, value in values.items()})
        watched = {name: value for name, value in values.items() if name in names}
        if watched.keys() - broken.keys():
            streak, has_sound_report = [], True
        elif watched:
            streak.append(Report(step, watched))
    return streak, has_sound_report
