"""`tune`: for each point, walk the tuned keys to their best values. Dear points start where cheap ones suggest."""

import math
from dataclasses import replace
from typing import Any

from sweep_tool.planning.plan import Plan
from sweep_tool.planning.points import Planner
from sweep_tool.roles import Role
from sweep_tool.strategies.history import History
from sweep_tool.strategies.strategy import Expansion, Request, Strategy, Traits, Wrapper, by_setting
from sweep_tool.strategies.tune.ladder import ladder
from sweep_tool.strategies.tune.search_space import SearchSpace, telling_keys
from sweep_tool.strategies.tune.tuned_optima import TunedOptima
from sweep_tool.strategies.tune.walk import FIRST_TRIALS, Untried, Walk, walk
from sweep_tool.strategies.tune.walker import PREDICTED, Walker
from sweep_tool.sweepfile.axes import Cell
from sweep_tool.sweepfile.strategy_sections import FreeKey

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
                "or that finished without the metric"
            )
        elif found.outcome == math.inf:
            notes.append(f"every trial of {self.describe(cell)} diverged")
        for level, why in found.open_ends:
            name = list(self.plan.sweep.spec.tune)[level]
            limit = "the end of the budget" if cell in request.closed else why
            notes.append(f"the best {name} of {self.describe(cell)} is not bracketed: the walk reached {limit}")
        return notes
