"""`tune`: for each point, walk the tuned keys to their best values. Dear points start where cheap ones suggest."""

import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from sweep_tool.choose.history import History
from sweep_tool.choose.strategy import Choice, Expansion, Request, Strategy, Traits, Wrapper, by_setting
from sweep_tool.choose.tune.guessing import TunedOptimum, predict_best
from sweep_tool.choose.tune.ladder import SearchSpace, ladder, telling_keys
from sweep_tool.choose.tune.walk import FIRST_TRIALS, Position, Score, Start, Trust, Untried, Walk, walk
from sweep_tool.planning.plan import Plan
from sweep_tool.planning.points import Planner
from sweep_tool.roles import Role
from sweep_tool.spec.axes import Cell
from sweep_tool.spec.strategy_sections import FreeKey
from sweep_tool.store.files import short_hash
from sweep_tool.store.records import State

# What the walks of one request can learn from each other.

_MUCH_DEARER = 3  # times a point's cost


class TunedOptima:
    def __init__(self, spaces: list[SearchSpace], cheaper: float) -> None:
        """A point waits for those that cost at most the share `cheaper` of it."""
        self._spaces, self._cheaper = spaces, cheaper
        self._examples: dict[int, list[tuple[float, TunedOptimum]]] = defaultdict(
            list
        )  # for each axis, with their costs
        self._dearest_unsure: dict[tuple[TunedOptimum, ...], float] = {}

    def learn(self, space: SearchSpace, found: Walk) -> None:
        for winner in found.winners:
            *outer, index = winner.position
            example = TunedOptimum(space.features(tuple(outer)), index, winner.offset)
            self._examples[len(outer)].append((space.cost, example))

    def examples(self, level: int, cost: float) -> list[TunedOptimum]:
        """Return the winners on one axis that a point of this cost should learn from.

        Points of about its own cost are tuned beside it. They count only if there are no others, or else its start
        would depend on which run happened to end first.
        """
        known = self._examples[level]
        apart = [example for other, example in known if min(other, cost) <= self._cheaper * max(other, cost)]
        return apart or [example for _, example in known]

    def are_lacking(self, examples: list[TunedOptimum], cost: float, log_step: float | None) -> bool:
        """Say whether some much dearer point cannot be predicted yet. It is then cheaper to learn from this one."""
        if (key := tuple(examples)) not in self._dearest_unsure:
            guesses = predict_best(examples, [space.features(()) for space in self._spaces], log_step)
            unsure = (space.cost for space, guess in zip(self._spaces, guesses, strict=True) if not guess.is_sure)
            self._dearest_unsure[key] = max(unsure, default=0.0)
        return self._dearest_unsure[key] > _MUCH_DEARER * cost


# One point of `tune` with all its seeds. It answers the walk's questions from the results so far.

PREDICTED = "predicted"  # the column, and the word after the index in the record of a start


class _Trial(NamedTuple):
    cells: list[Cell]  # one for each seed, with the tuned keys set
    inner: Expansion


class Walker:
    def __init__(
        self,
        space: SearchSpace,
        seeds: list[Cell],
        inner: Strategy,
        request: Request,
        history: History,
        optima: TunedOptima,
    ) -> None:
        self.space = space
        self.seeds = seeds
        self.inner = inner
        self.request = request
        self.history = history
        self.optima = optima
        self.axes = list(space.sweep.spec.tune.values())
        self.is_beyond = seeds[0] in request.beyond
        self.trials: dict[Position, _Trial] = {}  # those that the walk has asked about
        self.guesses: list[Choice] = []  # starts that are not recorded yet, so its trials are only a preview

    def _record_name(self, outer: Position) -> str:
        values = self.space.ladder(outer)
        return "starts/" + short_hash(self.space.name, outer, values.factor, values.values, length=16)

    def has_begun(self) -> bool:
        return self.history.choice(self._record_name(())) is not None

    def start(self, outer: Position) -> Start:
        """Return where the axis after `outer` begins.

        A start that is learnt from other points must be recorded, since later results would suggest another.
        """
        try:
            values = self.space.ladder(outer)
        except IndexError:  # an outer value is past its list's end, which `score` will say
            return Start(0)
        axis = self.axes[len(outer)]
        if axis.start is not None and not axis.predict and not self.is_beyond:
            return Start(values.first)
        name = self._record_name(outer)
        recorded = self.history.choice(name)
        found = None
        if recorded is not None:
            with suppress(ValueError):  # if the record is damaged, the guess takes its place
                found = int(recorded.removesuffix(PREDICTED)), recorded.endswith(PREDICTED)
        index, is_predicted = found or self._guess(outer)
        if recorded is None:
            self.guesses.append(Choice(name, f"{index} {PREDICTED}" if is_predicted else str(index)))
        if self.is_beyond:
            return Start(index, Trust.FULL)
        return Start(index, Trust.UNLESS_IT_DIVERGES if is_predicted and axis.predict else Trust.NONE)

    def _guess(self, outer: Position) -> tuple[int, bool]:
        """Return the index to begin at, and whether it is the only one to train."""
        level = len(outer)
        values, axis = self.space.ladder(outer), self.axes[level]
        examples = self.optima.examples(level, self.space.cost)
        if not examples:
            return values.first, False
        (guess,) = predict_best(examples, [self.space.features(outer)], values.log_step)
        may_trust = axis.predict and guess.is_sure
        if self.is_beyond or (may_trust and not self.optima.are_lacking(examples, self.space.cost, values.log_step)):
            return values.nearest_index(guess.at), True
        return values.first if axis.start is not None else values.nearest_index(guess.at), False

    def _trial(self, position: Position) -> _Trial:
        """A trial that an earlier release began at a rounded value stands for the exact one, and is not repeated."""
        exact, as_first_stored = self.space.settings(position), self.space.settings(position, as_first_stored=True)
        if as_first_stored is not exact:
            trial = self._trial_with(as_first_stored)
            if any(self.history.outcome(member.run).state != State.NEW for member in trial.inner.members):
                return trial
        return self._trial_with(exact)

    def _trial_with(self, settings: Cell) -> _Trial:
        cells = [seed + settings for seed in self.seeds]
        request = replace(self.request.about(cells), beyond=frozenset(cells if self.is_beyond else ()))
        return _Trial(cells, self.inner.expand(request, self.history))

    def score(self, position: Position) -> Score:
        try:
            self.trials[position] = self._trial(position)
        except IndexError:
            return Untried.EXCLUDED
        cells, inner = self.trials[position]
        outcome = inner.outcome(cells, self.history)
        if outcome is None:
            return Untried.EXCLUDED
        if outcome.value is not None:
            metric = self.space.sweep.spec.metric
            return -outcome.value if metric and metric.goal == "max" else outcome.value
        if outcome.state == State.DIVERGED or (outcome.state == State.PRUNED and self.inner.traits.prunes):
            return math.inf
        if outcome.state in (State.FAILED, State.CANCELLED):
            return Untried.FAILED
        return Untried.EXCLUDED if self.seeds[0] in self.request.closed else Untried.PENDING

    def add_trials(self, found: Walk, expansion: Expansion) -> None:
        """Add the walk's trials to an expansion, with its winner or the reason that it has none."""
        winner = found.best if found.outcome != math.inf else None
        marks = {PREDICTED: found.is_predicted} if self.is_beyond or any(axis.predict for axis in self.axes) else {}
        for position in found.trials:
            for member in self.trials[position].inner.members:
                params = member.params | {"best": position == winner} | marks
                is_ready = member.is_ready and not self.guesses
                expansion.members.append(replace(member, params=params, group=self.space.name, is_ready=is_ready))
        if found.outcome is Untried.PENDING:
            expansion.undecided.update(dict.fromkeys(self.seeds, State.RUNNING))
            if len(found.trials) > 1:  # so one more step may be needed
                expansion.to_come.update(dict.fromkeys(self.seeds, FIRST_TRIALS ** (len(self.axes) - 1)))
        elif found.outcome is Untried.FAILED:
            expansion.undecided.update(dict.fromkeys(self.seeds, State.FAILED))
        elif found.best:
            trial = self.trials[found.best]
            for seed, cell in zip(self.seeds, trial.cells, strict=True):
                if cell in trial.inner.best:
                    expansion.best[seed] = trial.inner.best[cell]


# The main part.

CHEAPER = 0.6  # a point waits to learn from those that cost at most this share of it
CHEAPER_IF_PREDICTING = 0.99  # since any of them may spare it a walk


class Tune(Wrapper):
    def __init__(self, plan: Plan, inner: Strategy) -> None:
        super().__init__(plan, inner)
        self.axes = list(plan.sweep.spec.tune.values())
        rates = [level for level, name in enumerate(plan.sweep.spec.tune) if plan.roles.of(name.lstrip("+")) is Role.LR]
        self.rate_level = max(rates, default=0)
        self.predicts = any(axis.predict for axis in self.axes)
        self.cheaper = CHEAPER_IF_PREDICTING if self.predicts else CHEAPER
        self.telling_keys = telling_keys(plan)
        self.probes = {plan.sweep.without_free_keys(point.cell): point for point in plan.points}
        self.spaces: dict[Cell, SearchSpace] = {}

    @property
    def traits(self) -> Traits:
        inner = self.inner.traits
        return replace(
            inner,
            columns=(*inner.columns, PREDICTED) if self.predicts else inner.columns,
            runs_per_cell=FIRST_TRIALS ** len(self.axes) * inner.runs_per_cell,
            outlook="until each point's best value is bracketed",
        )

    @staticmethod
    def first_value(planner: Planner, key: FreeKey, cell: Cell) -> Any:
        values = ladder(planner.sweep, key.name, planner.scope(cell))
        return values.value(values.first)

    def _space(self, cell: Cell) -> SearchSpace:
        if cell not in self.spaces:
            planner = self.plan.planner
            self.spaces[cell] = SearchSpace(
                self.plan, cell, self.probes.get(cell) or planner.probe(cell), self.telling_keys
            )
        return self.spaces[cell]

    def expand(self, request: Request, history: History) -> Expansion:
        max_runs = [axis.max_runs for axis in self.axes]
        points = [(self._space(seeds[0]), seeds) for seeds in by_setting(request.cells, self.plan.sweep.seed_keys)]
        optima = TunedOptima([space for space, seeds in points if seeds[0] not in request.beyond], self.cheaper)
        walkers = [Walker(space, seeds, self.inner, request, history, optima) for space, seeds in points]
        expansion = Expansion()
        walks: dict[Walker, Walk] = {}
        cheapest_pending = math.inf
        # Walks that have begun come first, so that a new one learns from all of them, the dearer ones too.
        for walker in sorted(walkers, key=lambda walker: (not walker.has_begun(), walker.space.cost)):
            # A walk outside the request is replayed too, since the others learn from its result.
            space, found = walker.space, walk(max_runs, walker.start, walker.score, self.rate_level)
            optima.learn(space, found)
            if not request.includes(space.name):
                continue
            walks[walker] = found
            if cheapest_pending > self.cheaper * space.cost:
                expansion.choices += walker.guesses
            if found.outcome is Untried.PENDING and not (
                found.is_predicted and len(found.trials) == 1
            ):  # a predicted run teaches nothing
                cheapest_pending = min(cheapest_pending, space.cost or math.inf)
        for walker in sorted(walkers, key=lambda walker: walker.space.cost):
            if walker in walks:
                walker.add_trials(walks[walker], expansion)
                expansion.notes += self._notes(walks[walker], walker.seeds[0], request)
        return expansion

    def _notes(self, found: Walk, cell: Cell, request: Request) -> list[str]:
        notes = []
        if found.outcome is Untried.FAILED:
            notes.append(
                f"tuning {self.describe(cell)} is blocked by a run that failed or was cancelled (launch with --retry), "
                "that is held for a caveat, or that finished without the metric"
            )
        elif found.outcome == math.inf:
            notes.append(f"every trial of {self.describe(cell)} diverged")
        for level, why in found.open_ends:
            name = list(self.plan.sweep.spec.tune)[level]
            limit = "the end of the budget" if cell in request.closed else why
            notes.append(f"the best {name} of {self.describe(cell)} is not bracketed: the walk reached {limit}")
        return notes
