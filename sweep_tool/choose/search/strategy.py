"""`search`: for each point, an Optuna study that is rebuilt from the recorded proposals and their results."""

import itertools
import json
import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from sweep_tool.choose.history import UNDER_WAY, History, Outcome
from sweep_tool.choose.search.sampling import (
    MAX_PROPOSALS,
    Trial,
    build_study,
    combinations,
    proposals,
    should_prune,
    some_value,
)
from sweep_tool.choose.strategy import Choice, Expansion, Request, Strategy, Traits, Wrapper, by_setting
from sweep_tool.errors import SweepError
from sweep_tool.laws.table.seeds import mean_over_seeds
from sweep_tool.planning.plan import Plan
from sweep_tool.planning.points import Planner
from sweep_tool.planning.run import Run
from sweep_tool.spec.axes import Cell
from sweep_tool.spec.strategy_sections import FreeKey
from sweep_tool.store.files import encode, short_hash
from sweep_tool.store.records import State

if TYPE_CHECKING:
    import optuna

Values = dict[str, Any]  # for each searched key
_ALL_TRIED = "every combination of its values has been tried"


@dataclass
class _Trial:
    values: Values  # empty if its record is damaged
    cells: list[Cell] = field(default_factory=list)  # one for each seed, with the values set
    inner: Expansion = field(default_factory=Expansion)  # empty if it is damaged, or if a rule now excludes it
    outcome: Outcome = Outcome(State.FAILED)  # noqa: RUF009
    is_recorded: bool = True

    @property
    def runs(self) -> list[Run]:
        return list(self.inner.best.values())


@dataclass
class _Study:
    name: str
    seeds: list[Cell]
    trials: list[_Trial] = field(default_factory=list)
    why_ended: str = ""  # if it can draw no more trials, although it has fewer than it may

    def choice_name(self, number: int) -> str:
        return f"studies/{self.name}/trial-{number}.json"


class SearchStrategy(Wrapper):
    def __init__(self, plan: Plan, inner: Strategy) -> None:
        super().__init__(plan, inner)
        spec = plan.sweep.spec
        assert spec.search
        self.options = spec.search
        self.goal = spec.metric.goal if spec.metric else "min"
        # A study is named by its point's run at these values. They are recorded, so that widening keeps the name.
        first_values = {key: some_value(dimension) for key, dimension in self.options.space.items()}
        self.reference = Choice(f"studies/{short_hash(sorted(self.options.space))}.json", encode(first_values))
        self.every_combination = combinations(self.options.space)
        self.combinations = set(map(_key, self.every_combination))
        self.settings: dict[str, Cell] = {}  # kept, so that the inner strategies know a trial's cells again

    @property
    def traits(self) -> Traits:
        inner = self.inner.traits
        return replace(
            inner,
            prunes=inner.prunes or self.options.pruner is not None,
            columns=(*inner.columns, "trial"),
            runs_per_cell=self.options.trials * inner.runs_per_cell,
            outlook=f"up to {self.options.trials} trials for each point",
        )

    @staticmethod
    def first_value(planner: Planner, key: FreeKey, cell: Cell) -> Any:
        assert planner.sweep.spec.search
        return some_value(planner.sweep.spec.search.space[key.name])

    def expand(self, request: Request, history: History) -> Expansion:
        expansion = Expansion()
        if history.choice(self.reference.name) is None:
            expansion.choices.append(self.reference)
        for study in self._studies(request, history):
            if request.looks_ahead and study.seeds[0] not in request.closed:
                self._propose(study, request, history)
            if study.why_ended:
                expansion.notes.append(f"the search of {self.describe(study.seeds[0])} has stopped: {study.why_ended}")
            self._add_trials(study, history, expansion)
        return expansion

    def _studies(self, request: Request, history: History) -> Iterator[_Study]:
        """Yield the study of each point that the request includes, with its recorded trials."""
        values = _parse(history.choice(self.reference.name)) or json.loads(self.reference.text)
        reference = self.plan.sweep.chosen("search", values)
        for seeds in by_setting(request.cells, self.plan.sweep.seed_keys):
            study = _Study(self.plan.planner.identity(seeds[0] + reference), seeds)
            if not request.includes(study.name):
                continue
            while (recorded := history.choice(study.choice_name(len(study.trials)))) is not None:
                study.trials.append(self._trial(study, _parse(recorded), request, history))
            tried = {_key(trial.values) for trial in study.trials if trial.values}
            if len(study.trials) < self.options.trials and self.combinations and self.combinations <= tried:
                study.why_ended = _ALL_TRIED
            yield study

    def _trial(self, study: _Study, values: Values, request: Request, history: History) -> _Trial:
        if not values:
            return _Trial(values)
        if _key(values) not in self.settings:
            self.settings[_key(values)] = self.plan.sweep.chosen("search", values)
        cells = [seed + self.settings[_key(values)] for seed in study.seeds]
        closed = frozenset(cells if study.seeds[0] in request.closed else ())
        inner = self.inner.expand(replace(request.about(cells), closed=closed), history)
        return _Trial(values, cells, inner, inner.outcome(cells, history) or Outcome(State.FAILED))

    def _propose(self, study: _Study, request: Request, history: History) -> None:
        """Fill the study's free slots with trials that are new, and that the rules allow."""
        while len(study.trials) < self.options.trials and not study.why_ended:
            if sum(trial.outcome.state in UNDER_WAY for trial in study.trials) >= self.options.parallel:
                break
            past = self._for_optuna(study, history, with_curves=[State.PRUNED])
            tried = {_key(trial.values) for trial in study.trials}
            drawn = proposals(self.options, self.goal, study.name, past)
            for values in itertools.chain(drawn, self.every_combination):  # draws may miss the last few
                if _key(values) not in tried and (trial := self._trial(study, values, request, history)).inner.members:
                    study.trials.append(replace(trial, is_recorded=False))
                    break
            else:
                study.why_ended = _ALL_TRIED
                if not self.combinations or not self.combinations <= tried:
                    study.why_ended = f"the `where` rules excluded {MAX_PROPOSALS} proposals in a row"
                    study.why_ended += ", or they had been tried"

    def _add_trials(self, study: _Study, history: History, expansion: Expansion) -> None:
        best = self._best(study)
        for number, trial in enumerate(study.trials):
            if not trial.values:
                expansion.notes.append(f"{history.place_of(study.choice_name(number))} is damaged")
            if not trial.is_recorded:
                # Whoever records this name has proposed the trial, so `trials` is never overshot.
                expansion.choices.append(Choice(study.choice_name(number), encode(trial.values)))
            expansion.choices += trial.inner.choices
            expansion.notes += trial.inner.notes
            winners = {run.id for run in trial.runs} if trial is best else set()
            for member in trial.inner.members:
                params = member.params | {"trial": number, "best": member.run.id in winners}
                is_ready = member.is_ready and trial.is_recorded
                expansion.members.append(replace(member, params=params, group=study.name, is_ready=is_ready))
        undrawn = 0 if study.why_ended else max(0, self.options.trials - len(study.trials))
        if undrawn or any(each.outcome.state in UNDER_WAY for each in study.trials):
            expansion.undecided.update(dict.fromkeys(study.seeds, State.RUNNING))
            expansion.to_come.update(dict.fromkeys(study.seeds, undrawn * self.inner.traits.runs_per_cell))
        elif best is None:
            expansion.undecided.update(dict.fromkeys(study.seeds, State.FAILED))
        else:
            for seed, cell in zip(study.seeds, best.cells, strict=True):
                if cell in best.inner.best:
                    expansion.best[seed] = best.inner.best[cell]

    def _best(self, study: _Study) -> _Trial | None:
        done = [trial for trial in study.trials if trial.outcome.value is not None]
        pick = max if self.goal == "max" else min
        return pick(done, key=lambda trial: trial.outcome.value or 0.0, default=None)

    def _for_optuna(self, study: _Study, history: History, with_curves: Collection[State]) -> list[Trial]:
        """Describe a study's trials. Curves are slow to read, so only trials in the states `with_curves` get theirs."""
        described = []
        for trial in study.trials:
            state, value, _ = trial.outcome
            curve = self._mean_curve(trial.runs, history) if trial.runs and state in with_curves else {}
            counts_steps = trial.runs and self.options.pruner and self.options.pruner.counts == "steps"
            length = trial.runs[0].trainer.steps if counts_steps else None
            described.append(Trial(trial.values, state, value, curve, length))
        return described

    def _mean_curve(self, runs: list[Run], history: History) -> dict[int, float]:
        """Average the seeds' curves, at the steps that all of them have reached."""
        curves = [self._curve(run, history) for run in runs]
        shared = [step for step in curves[0] if all(step in curve for curve in curves)]
        return {step: mean_over_seeds(curve[step] for curve in curves).mean_or_divergence for step in shared}

    def _curve(self, run: Run, history: History) -> dict[int, float]:
        """Return the metric by step or, if the pruner counts reports or a report has no step, by report.

        A NaN may be a placeholder between evaluations. One that stays is a matter for `stop.nan`.
        """
        reports = [(step, value) for step, value in history.ledger.curves.get(run.id, ()) if math.isfinite(value)]
        pruner = self.options.pruner
        if (pruner and pruner.counts == "reports") or any(step is None for step, _ in reports):
            return {count: value for count, (_, value) in enumerate(reports, 1)}
        return {max(0, int(step or 0)): value for step, value in reports}

    def losers(self, request: Request, history: History, judged: dict[str, int]) -> list[str]:
        pruner = self.options.pruner
        if pruner is None:
            return []
        losers = []
        for study in self._studies(request, history):
            past = None
            for number, trial in enumerate(study.trials):
                running = [run.id for run in trial.runs if run.id in judged]
                if not running:
                    continue
                past = past or self._for_optuna(study, history, with_curves=list(State))
                if trial.outcome.state == State.PRUNED or should_prune(
                    self.options, self.goal, study.name, past, number, judged[running[0]]
                ):
                    losers += running
                judged.update(dict.fromkeys(running, max(past[number].curve, default=-1)))
        return losers

    def optuna_studies(self, request: Request, history: History) -> "list[optuna.Study]":
        studies = []
        for study in self._studies(request, history):
            trials = self._for_optuna(study, history, with_curves=list(State))
            built = build_study(self.options, self.goal, study.name, trials)
            if cells := [member.cell for trial in study.trials for member in trial.inner.members]:
                built.set_user_attr("point", self.describe(cells[0]))
            studies.append(built)
        return studies


def _key(values: Values) -> str:
    return json.dumps(values, sort_keys=True)


def _parse(recorded: str | None) -> Values:
    """Return recorded values, or none if the record is absent or damaged."""
    with suppress(ValueError):
        if isinstance(values := json.loads(recorded or ""), dict):
            return values
    return {}


def only_study(strategy: Strategy, request: Request, history: History, file: str) -> "optuna.Study":
    """Return the one study that a request includes, as Optuna's own object. `file` names the sweep in a message."""
    while not isinstance(strategy, SearchStrategy):
        if not isinstance(strategy, Wrapper):
            raise SweepError(f"{file} has no search section")
        strategy = strategy.inner
    studies = strategy.optuna_studies(request, history)
    if len(studies) != 1:
        raise SweepError(f"{len(studies)} points match, each with its own study; choose one with where")
    return studies[0]
