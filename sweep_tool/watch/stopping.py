"""The rules that stop a run before its end. To add one, write a `Rule` and list it in `RULES`."""

import logging
import math
import statistics
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

from sweep_tool.roles import HYPERPARAMETERS, TRAINING_LOSSES, Role
from sweep_tool.run.attempt.supervisor import Supervisor, Task
from sweep_tool.run.spending import Spending
from sweep_tool.run.worker import Watcher, Worker
from sweep_tool.spec.schema.sections import StopSection
from sweep_tool.store.launches import REACHED, Launch
from sweep_tool.store.metrics import Report, broken_down, ends_in_placeholders, latest, series
from sweep_tool.store.ownership import Owner
from sweep_tool.store.records import State, StopNote
from sweep_tool.store.store import store_of

if TYPE_CHECKING:
    from sweep_tool.choose.strategy import Member
    from sweep_tool.run.steering import Steering
    from sweep_tool.watch.forecaster import Forecaster, Subject

# What a stopping rule is asked, and what it answers.


class Rule(ABC):
    """A worker makes one for each launch, and keeps it while it has runs of that launch."""

    def __init__(self, launch: Launch, steering: Callable[[], "Steering"]) -> None:
        """`steering` plans the launch's sweep, which takes time."""
        self.launch = launch
        self.steering = steering

    @abstractmethod
    def losers(self, running: Sequence[Task], settings: StopSection) -> dict[str, StopNote]:
        """Return, by id, the runs that should stop, each with its state and the reason.

        A DIVERGED run is finished. A PRUNED one resumes once no rule is set that prunes. `store.metrics.latest` reads
        a task's recent reports.
        """


# Stops a run whose loss stays NaN. Under fp16, a NaN may pass once the loss scale has come down.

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
        reports = latest(task.attempt)
        streak, has_sound_report = _broken_at_the_end(reports, run.metric)
        if has_sound_report or not streak:
            self._first_seen.pop(run.id, None)
        if not streak:
            return None
        first, last = self._first_seen.setdefault(run.id, streak[0]), streak[-1]
        name, value = next(iter(first.values.items()))
        is_only_the_metric = name == run.metric and name not in TRAINING_LOSSES
        if is_only_the_metric and _may_await_an_evaluation(task, name, reports[-1]):
            return None
        if first.step is None or last.step is None:
            return f"{name} is {value}, and stayed so; stopped" if len(streak) >= _FEWEST_STEPS else None
        patience = min(_MOST_STEPS, max(_FEWEST_STEPS, _SHARE * (run.trainer.steps or math.inf)))
        if len({report.step for report in streak}) < _FEWEST_REPORTS or last.step - first.step < patience:
            return None
        return f"{name} is {value} at step {first.step}, and stayed so; stopped at step {last.step}"


def _may_await_an_evaluation(task: Task, metric: str, last: Report) -> bool:
    """Before its first evaluation, only the other values in a row can show that a run is alive."""
    values = series(task.attempt, metric)
    if any(map(math.isfinite, values)):
        return ends_in_placeholders(values)
    return any(isinstance(value, float) and math.isfinite(value) for value in last.values.values())


def _broken_at_the_end(reports: list[Report], metric: str | None) -> tuple[list[Report], bool]:
    """Return the broken values since the last sound loss, and whether there is such a loss.

    Any sound loss counts, because some trainers write NaN for a metric that they did not measure at a step.
    """
    streak: list[Report] = []
    has_sound_report = False
    for step, values in reports:
        broken = broken_down({name: [value, step] for name, value in values.items()})
        watched = {name: value for name, value in values.items() if name in (metric, *TRAINING_LOSSES)}
        if watched.keys() - broken.keys():
            streak, has_sound_report = [], True
        elif watched:
            streak.append(Report(step, watched))
    return streak, has_sound_report


# Stops the runs that a strategy has given up on, as `search` does with a pruner.


class Pruned(Rule):
    def losers(self, running: Sequence[Task], settings: StopSection) -> dict[str, StopNote]:
        if not (self.launch.manifest.steered and self.launch.manifest.prunes):
            return {}
        ids = self.steering().losers([task.run.id for task in running])
        return dict.fromkeys(ids, StopNote(State.PRUNED, "worse than other trials at this stage"))


# Runs may take far longer than the first did. Past `budget.gpu_hours`, only the one that began first goes on.


class OverBudget(Rule):
    @cached_property
    def _spending(self) -> Callable[[str | None], Spending]:
        return cache(lambda ancestor: Spending(Owner.of(store_of(self.launch), self.launch, ancestor)))

    def losers(self, running: Sequence[Task], settings: StopSection) -> dict[str, StopNote]:
        is_spent = cache(self._is_spent)
        over = [task for task in running if not task.run.is_outside_budget and is_spent(task.run.sweep)]
        if not over:
            return {}
        claims = (claim for claim in store_of(self.launch).active_claims() if claim.sweep == self.launch.manifest.sweep)
        first = min((claim.started for claim in claims if claim.gpus), default=math.inf)
        later = [task.run.id for task in over if task.claim.gpus and task.claim.started > first]
        if later:
            self.launch.close(REACHED)  # or they would resume at once
        return dict.fromkeys(later, StopNote(State.INTERRUPTED, "budget.gpu_hours is spent"))

    def _is_spent(self, ancestor: str | None) -> bool:
        cap = self.launch.gpu_hours(ancestor)
        if cap is None or cap == math.inf:
            return False
        spending = self._spending(ancestor)
        if self.launch.manifest.terms(ancestor).keeps_budget:
            charges = spending.charges(spending.store.read_or_explain, only_chosen=True)
            return sum(charge.work.gpu_hours for charge in charges.values()) >= cap
        return spending.gpu_hours() >= cap


# `stop.behind`: stops a run that will end well above the best of its rivals.
#
# A high rate that trails early often wins late, so this compares forecasts of the final loss, never present losses.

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
        from sweep_tool.watch.forecaster import Forecaster

        plan = self.steering().plan
        assert plan.sweep.spec.metric
        return Forecaster(plan.sweep.spec.metric.name, plan.roles.without_seeds(plan.varied))

    def _contests(self) -> tuple[list[list["Subject"]], list["Subject"]]:
        """Return the done and running runs, in groups of rivals, and all the done ones."""
        from sweep_tool.choose.decide import Question
        from sweep_tool.choose.history import History
        from sweep_tool.watch.forecaster import Subject, read_curves

        steering = self.steering()
        ledger, decision = steering.reader.decide(Question(wants_only_runs=True))
        history = History(ledger, decision.outdated)
        contests: dict[Hashable, dict[str, Subject]] = defaultdict(dict)
        for member in (each for each in decision.members if not each.is_trunk and not each.run.sweep):
            state, value, _ = history.outcome(member.run)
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
    from sweep_tool.watch.forecaster import NoForecast

    def setting(each: "Subject") -> str:
        return repr([each.params.get(name) for name in forecaster.varied])

    others = [each for each in rivals if setting(each) != setting(run)]
    try:
        own = forecaster.forecast(run, done) if others else None
    except NoForecast:
        return None
    if own is None or own.share > _NEARLY_OVER or own.may_be_in_a_spike:
        return None
    by_setting: dict[str, list[float]] = defaultdict(list)
    for each in others:
        with suppress(NoForecast):  # a rival that is still running counts at its worst
            end = each.final or forecaster.forecast(each, done).final.high
            by_setting[setting(each)].append(end)
    best = min(map(statistics.fmean, by_setting.values()), default=None)
    if best is None or own.final.low <= best * (1 + margin):
        return None
    return (
        f"stopped at {own.share:.0%}: it was heading for {own.final.value:.4g}, "
        f"{own.final.value / best - 1:.1%} behind the best at its size ({best:.4g})"
    )


# The stopping rules, and applying them to a worker's runs.

log = logging.getLogger("submitit")

RULES: list[type[Rule]] = [StaysNan, Pruned, Behind, OverBudget]  # if several stop a run, the first gives the reason
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 15.0


class StoppingRules(Watcher):
    def __init__(self, worker: Worker) -> None:
        super().__init__(worker)
        self.rules: dict[Launch, list[Rule]] = {}
        self.last_look = 0.0
        self.duration = 0.0  # of that look

    def tick(self) -> None:
        """Stop the runs that a rule gives up on. This takes at most about a tenth of the worker's time."""
        began = time.monotonic()
        running = [
            each for each in self.worker.active if each.exited is None and began > each.started + _SHORTEST_PAUSE
        ]
        if not running:
            return
        age = began - max(each.started for each in running)  # a run that has lasted is looked at less often
        if began < self.last_look + max(10 * self.duration, min(_LONGEST_PAUSE, max(_SHORTEST_PAUSE, age / 10))):
            return
        is_first_look = any(each.task.launch not in self.rules for each in running)  # which has to load and plan
        for launch in {each.task.launch for each in running}:
            self._apply_to(launch, {each.task.run.id: each for each in running if each.task.launch is launch})
        self.last_look, self.duration = began, 0.0 if is_first_look else time.monotonic() - began

    def _apply_to(self, launch: Launch, running: dict[str, Supervisor]) -> None:
        if launch not in self.rules:
            self.rules[launch] = [rule(launch, partial(self.worker.steering, launch)) for rule in RULES]
        for rule in self.rules[launch]:
            try:
                settings = StopSection.model_construct(**launch.stop_rules().section)
                for id, note in rule.losers([each.task for each in running.values()], settings).items():
                    running[id].stop(note)
            except Exception:  # the worker must outlive any fault of a rule, or its healthy runs would end too
                log.warning("Cannot apply the stopping rule %s", type(rule).__name__, exc_info=True)
