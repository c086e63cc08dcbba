"""`stop.behind`: stops a run that will end well above the best of its rivals.

A high rate that trails early often wins late, so this compares forecasts of the final loss, never present losses.
"""

import statistics
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING

from sweep_tool.attempt.supervisor import Task
from sweep_tool.roles import HYPERPARAMETERS, Role
from sweep_tool.store.records import State, StopNote
from sweep_tool.sweepfile.schema.sections import StopSection
from sweep_tool.worker.stopping.rule import Rule

if TYPE_CHECKING:  # these load NumPy and the planner, which other workers do without
    from sweep_tool.strategies.strategy import Member
    from sweep_tool.worker.forecaster import Forecaster, Subject

_NEARLY_OVER = 0.9  # past this share of a run, its result is worth more than the rest of its compute


class Behind(Rule):
    def losers(self, running: Sequence[Task], settings: StopSection) -> dict[str, StopNote]:
        if settings.behind is None or not self.steering().plan.sweep.spec.metric:
            return {}
        own = {task.run.id for task in running}
        contests, done = self._contests()
        notes = {}
        for rivals in contests:
            for run in rivals:
                if run.id in own and (reason := why_behind(run, rivals, done, self._forecaster, settings.behind)):
                    notes[run.id] = StopNote(State.PRUNED, reason)
        return notes

    @cached_property
    def _forecaster(self) -> "Forecaster":
        from sweep_tool.worker.forecaster import Forecaster

        plan = self.steering().plan
        assert plan.sweep.spec.metric
        return Forecaster(plan.sweep.spec.metric.name, plan.roles.without_seeds(plan.varied))

    def _contests(self) -> tuple[list[list["Subject"]], list["Subject"]]:
        """Return the done and running runs, in groups of rivals, and all the done ones."""
        from sweep_tool.strategies.decide import Question
        from sweep_tool.strategies.history import History
        from sweep_tool.worker.forecaster import Subject, read_curves

        steering = self.steering()
        ledger, decision = steering.reader.decide(Question(wants_only_runs=True))
        history = History(ledger)
        contests: dict[Hashable, dict[str, Subject]] = defaultdict(dict)
        for member in (each for each in decision.members if not each.is_trunk and not each.run.sweep):
            state, value = history.outcome(member.run)
            if state == State.RUNNING or value is not None:
                run = member.run
                read = partial(read_curves, steering.store.last_attempt(run.id, history.record(run)))
                subject = Subject(
                    id=run.id,
                    params=member.params,
                    roles=steering.plan.roles,
                    steps=run.trainer.steps,
                    read=read,
                    final=value,
                )
                contests[subject.size, self._question(member)][run.id] = subject
        groups = [list(rivals.values()) for rivals in contests.values()]
        return groups, [run for rivals in groups for run in rivals if run.final is not None]

    def _question(self, member: "Member") -> Hashable:
        """Return what rivals must share beside their size. A law needs each precision's runs, not only the best's."""
        if self.steering().plan.sweep.free:
            return member.group
        return tuple(repr(member.params.get(name)) for name in self._studied)

    @cached_property
    def _studied(self) -> list[str]:
        """The swept keys that rivals must share. A run on harder data, or with fewer bits, is not behind."""
        from sweep_tool.planning.key_roles import swept_keys

        plan = self.steering().plan
        tuned = (*HYPERPARAMETERS, Role.SEED, Role.IGNORE)
        return [name for name in swept_keys(plan.sweep, plan.varied) if plan.roles.of(name) not in tuned]


def why_behind(
    run: "Subject", rivals: Sequence["Subject"], done: Sequence["Subject"], forecaster: "Forecaster", margin: float
) -> str | None:
    """Say why a run should stop, if even the low end of its forecast is more than `margin` above another setting."""
    from sweep_tool.worker.forecaster import NoForecast

    def setting(each: "Subject") -> str:
        return repr([each.params.get(name) for name in forecaster.varied])

    others = [each for each in rivals if setting(each) != setting(run)]
    try:
        own = forecaster.forecast(run, done) if others else None
    except NoForecast:
        return None
    if own is None or own.share > _NEARLY_OVER:
        return None
    by_setting: dict[str, list[float]] = defaultdict(list)
    for each in others:
        with suppress(NoForecast):  # a rival that is still running counts at its worst
            by_setting[setting(each)].append(each.final or forecaster.forecast(each, done).final.high)
    best = min(map(statistics.fmean, by_setting.values()), default=None)
    if best is None or own.final.low <= best * (1 + margin):
        return None
    return (
        f"stopped at {own.share:.0%}: it was heading for {own.final.value:.4g}, "
        f"{own.final.value / best - 1:.1%} behind the best at its size ({best:.4g})"
    )
