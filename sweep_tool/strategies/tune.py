"""`tune`: for each point, walk the tuned keys to their best values. Dear points start where cheap ones suggest."""

import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from sweep_tool.language.values import is_number
from sweep_tool.planning.points import Planner
from sweep_tool.store.names import short_hash
from sweep_tool.store.records import State
from sweep_tool.strategies.history import History
from sweep_tool.strategies.ladder import Ladder, ladder
from sweep_tool.strategies.strategy import Choice, Expansion, Request, Traits, Wrapper, by_setting
from sweep_tool.strategies.walk import Missing, Position, Score, Walk, guess_start, walk
from sweep_tool.sweepfile.axes import Cell
from sweep_tool.sweepfile.strategy_sections import FreeKey

CHEAPER = 0.6  # a point waits to learn from those that cost at most this share of it

Examples = dict[int, list[tuple[list[float], int]]]  # for each axis: the features and best index of each tuned point


class Tune(Wrapper):
    @property
    def traits(self) -> Traits:
        return replace(self.inner.traits, outlook="until each point's best value is bracketed")

    @staticmethod
    def first_value(planner: Planner, key: FreeKey, cell: Cell) -> Any:
        values = ladder(planner.sweep, key.name, planner.scope(cell))
        return values.value(values.first)

    def expand(self, request: Request, history: History) -> Expansion:
        max_runs = [axis.max_runs for axis in self.plan.sweep.spec.tune.values()]
        examples: Examples = defaultdict(list)
        walkers = [_Walker(self, seeds, request, history, examples) for seeds in by_setting(request.cells)]
        expansion = Expansion()
        cheapest_pending = math.inf
        for walker in sorted(walkers, key=lambda walker: walker.cost):
            # A walk outside the request is replayed too, since the others learn from its result.
            found = walk(max_runs, walker.start, walker.score)
            for *outer, index in found.winners:
                examples[len(outer)].append((walker.features(tuple(outer)), index))
            if not request.includes(walker.name):
                continue
            if cheapest_pending > CHEAPER * walker.cost:
                expansion.choices += walker.guesses
            if found.outcome is Missing.PENDING:
                cheapest_pending = min(cheapest_pending, walker.cost or math.inf)
            walker.add_trials(found, expansion)
            expansion.notes += self._notes(found, walker.seeds[0])
        return expansion

    def _notes(self, found: Walk, cell: Cell) -> list[str]:
        notes = []
        if found.outcome is Missing.FAILED:
            notes.append(
                f"tuning {self.describe(cell)} is blocked by a run that failed or was cancelled (launch with --retry), "
                "or that finished without the metric"
            )
        elif found.outcome == math.inf:
            notes.append(f"every trial of {self.describe(cell)} diverged")
        for level, why in found.open_ends:
            name = list(self.plan.sweep.spec.tune)[level]
            notes.append(f"the best {name} of {self.describe(cell)} is not bracketed: the walk reached {why}")
        return notes


class _Trial(NamedTuple):
    cells: list[Cell]  # one for each seed, with the tuned keys set
    inner: Expansion


class _Walker:
    """One point with all its seeds. It answers the walk's questions, and remembers the trials that were asked about."""

    def __init__(self, tune: Tune, seeds: list[Cell], request: Request, history: History, examples: Examples) -> None:
        self.inner = tune.inner
        self.planner = tune.plan.planner
        self.sweep = tune.plan.sweep
        self.keys = list(self.sweep.spec.tune)
        self.seeds = seeds
        self.request = request
        self.history = history
        self.examples = examples
        self.ladders: dict[Position, Ladder] = {}
        self.trials: dict[Position, _Trial] = {}
        self.guesses: list[Choice] = []  # starts that are not recorded yet, so its trials are only a preview
        probe = self.planner.probe(seeds[0])
        self.name = self.planner.identity(probe.cell)
        self.cost = probe.run.flops or 0.0

    def ladder(self, outer: Position) -> Ladder:
        """Return the values of the axis after `outer`, which may depend on the outer values."""
        if outer not in self.ladders:
            scope = self.planner.scope(self.seeds[0] + self.settings(outer))
            self.ladders[outer] = ladder(self.sweep, self.keys[len(outer)], scope)
        return self.ladders[outer]

    def settings(self, position: Position) -> Cell:
        """Return the tuned keys' values at a position. Raise IndexError if one is past the end of its axis."""
        values = {self.keys[level]: self.ladder(position[:level]).value(index) for level, index in enumerate(position)}
        return self.sweep.chosen("tune", values)

    def features(self, outer: Position) -> list[float]:
        """Return the logs of N and D, from which the best value is predicted."""
        params = self.planner.probe(self.seeds[0] + self.settings(outer)).params
        sizes = [params.get("n_params", params.get("model.n_params")), params.get("tokens")]
        return [math.log(size) if is_number(size) and size > 0 else 0.0 for size in sizes]

    def start(self, outer: Position) -> int:
        """Return the index at which the axis after `outer` begins.

        A start that is learnt from other points must be recorded, since later results would suggest another.
        """
        try:
            values = self.ladder(outer)
        except IndexError:  # an outer value is past its list's end, which `score` will say
            return 0
        if self.sweep.spec.tune[self.keys[len(outer)]].start is not None:
            return values.first
        name = "starts/" + short_hash(self.name, outer, values.factor, values.values, length=16)
        recorded = self.history.choice(name)
        if recorded is not None:
            with suppress(ValueError):  # if the record is damaged, the guess takes its place
                return int(recorded)
        guess = values.first
        if examples := self.examples[len(outer)]:
            guess = values.nearest_index(guess_start(examples, self.features(outer)))
        if recorded is None:
            self.guesses.append(Choice(name, str(guess)))
        return guess

    def score(self, position: Position) -> Score:
        try:
            settings = self.settings(position)
        except IndexError:
            return Missing.EXCLUDED
        cells = [seed + settings for seed in self.seeds]
        inner = self.inner.expand(self.request.about(cells), self.history)
        self.trials[position] = _Trial(cells, inner)
        outcome = inner.outcome(cells, self.history)
        if outcome is None:
            return Missing.EXCLUDED
        if outcome.value is not None:
            metric = self.sweep.spec.metric
            return -outcome.value if metric and metric.goal == "max" else outcome.value
        if outcome.state == State.DIVERGED:
            return math.inf
        if outcome.state in (State.FAILED, State.CANCELLED):
            return Missing.FAILED
        return Missing.PENDING

    def add_trials(self, found: Walk, expansion: Expansion) -> None:
        """Add the walk's trials to an expansion, with its winner or the reason that it has none."""
        winner = found.best if found.outcome != math.inf else None
        for position in found.trials:
            for member in self.trials[position].inner.members:
                params = member.params | {"best": position == winner}
                is_ready = member.is_ready and not self.guesses
                expansion.members.append(replace(member, params=params, group=self.name, is_ready=is_ready))
        if found.outcome is Missing.PENDING:
            expansion.undecided.update(dict.fromkeys(self.seeds, State.RUNNING))
        elif found.outcome is Missing.FAILED:
            expansion.undecided.update(dict.fromkeys(self.seeds, State.FAILED))
        elif found.best:
            trial = self.trials[found.best]
            for seed, cell in zip(self.seeds, trial.cells, strict=True):
                if cell in trial.inner.best:
                    expansion.best[seed] = trial.inner.best[cell]
