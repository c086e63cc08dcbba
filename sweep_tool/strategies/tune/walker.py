"""One point of `tune` with all its seeds. It answers the walk's questions from the results so far."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from sweep_tool.store.names import short_hash
from sweep_tool.store.records import State
from sweep_tool.strategies.history import History
from sweep_tool.strategies.strategy import Choice, Expansion, Request, Strategy
from sweep_tool.strategies.tune.guessing import predict_best
from sweep_tool.strategies.tune.search_space import SearchSpace
from sweep_tool.strategies.tune.tuned_optima import TunedOptima
from sweep_tool.strategies.tune.walk import FIRST_TRIALS, Position, Score, Start, Trust, Untried, Walk
from sweep_tool.sweepfile.axes import Cell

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
