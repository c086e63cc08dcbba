"""`tune` over the store: which trials each point's walk has reached."""

import math
from collections import defaultdict
from contextlib import suppress
from typing import Any

from sweep_tool.executors.executor import short_hash
from sweep_tool.language.values import is_number
from sweep_tool.planning.free_keys import Ladder, free_settings, ladder
from sweep_tool.planning.points import Point
from sweep_tool.store.files import create_once, tail
from sweep_tool.store.records import State
from sweep_tool.strategies.expansion import Expansion, Member, Strategy
from sweep_tool.strategies.tune import Missing, Outcome, Position, Walk, guess_start, walk
from sweep_tool.sweepfile.axes import Cell

CHEAPER = 0.6  # a point waits to learn from those that cost at most this share of it


class Tuning(Strategy):
    def expand(self) -> Expansion:
        self.axes = self.plan.sweep.spec.tune
        self.examples: dict[int, list[tuple[list[float], int]]] = defaultdict(list)  # by axis
        learns = any(axis.start is None for axis in self.axes.values())
        walkers = [_Walker(self, cells) for cells in self.replicates()]
        expansion, cheapest_open = Expansion(), math.inf
        for walker in sorted(walkers, key=lambda walker: walker.cost):
            walker.may_begin = not learns or cheapest_open > CHEAPER * walker.cost
            found = walk([axis.max_runs for axis in self.axes.values()], walker.start, walker.result)
            for winner in found.winners:
                self.examples[len(winner) - 1].append((walker.features(winner[:-1]), winner[-1]))
            if self.includes(walker.name):
                if found.outcome is Missing.PENDING:
                    cheapest_open = min(cheapest_open, walker.cost or math.inf)
                self._report(walker, found, expansion)
        return expansion

    def _report(self, walker: "_Walker", found: Walk, expansion: Expansion) -> None:
        for position in found.trials:
            best = position == found.best and found.outcome != math.inf
            for point in walker.points[position]:
                expansion.members.append(
                    Member(point.params | {"best": best}, point.run, walker.name, not walker.is_guessing)
                )
        where = self.describe(walker.probe(()))
        if found.outcome is Missing.FAILED:
            expansion.notes.append(
                f"tuning {where} is blocked by a run that failed or was cancelled (launch with --retry), "
                "or that finished without the metric"
            )
        elif found.outcome == math.inf:
            expansion.notes.append(f"every trial of {where} diverged")
        for level, why in found.open_ends:
            expansion.notes.append(
                f"the best {list(self.axes)[level]} of {where} is not bracketed: the walk reached {why}"
            )


class _Walker:
    """One point, with all its seeds."""

    def __init__(self, tuning: Tuning, cells: list[Cell]) -> None:
        self.tuning = tuning
        self.planner = tuning.plan.planner
        self.cells = cells
        self.ladders: dict[Position, Ladder] = {}
        self.points: dict[Position, list[Point]] = {}
        self.may_begin = True
        self.is_guessing = False  # its start is not settled, so its trials are only a preview
        probe = self.probe(())
        self.name = self.planner.identity(probe.cell)
        self.cost = probe.run.flops or 0.0

    def ladder(self, outer: Position) -> Ladder:
        if outer not in self.ladders:
            name, axis = list(self.tuning.axes.items())[len(outer)]
            scope = self.planner.scope(self.cells[0] + self.settings(outer))[0]
            self.ladders[outer] = ladder(self.planner.sweep, name, axis, scope)
        return self.ladders[outer]

    def settings(self, position: Position) -> Cell:
        values: dict[str, Any] = {}
        for level, (name, index) in enumerate(zip(self.tuning.axes, position, strict=False)):
            values[name] = self.ladder(position[:level]).value(index)
        return free_settings(self.planner.sweep, values)

    def probe(self, outer: Position) -> Point:
        """The point with these outer values, and the inner ones where they begin."""
        return self.planner.probe(self.cells[0] + self.settings(outer))

    def features(self, outer: Position) -> list[float]:
        params = self.probe(outer).params
        sizes = [params.get("n_params", params.get("model.n_params")), params.get("tokens")]
        return [math.log(size) if is_number(size) and size > 0 else 0.0 for size in sizes]

    def start(self, outer: Position) -> int:
        """A start that was learnt is recorded, since later results would suggest another."""
        try:
            steps, axis = self.ladder(outer), list(self.tuning.axes.values())[len(outer)]
        except IndexError:  # an outer value is past its list's end, which `result` will say
            return 0
        if axis.start is not None:
            return steps.first
        path = self.tuning.folder / "starts" / short_hash(self.name, outer, steps.factor, steps.values, length=16)
        with suppress(ValueError):
            return int(tail(path))
        examples = self.tuning.examples[len(outer)]
        guess = guess_start(examples, self.features(outer)) if examples else steps.first
        guess = min(len(steps.values) - 1, max(0, guess)) if steps.values else guess
        if not (self.may_begin and self.tuning.record and self.tuning.includes(self.name)):
            self.is_guessing = True
            return guess
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(ValueError):
            return guess if create_once(path, str(guess)) else int(tail(path))
        return guess

    def result(self, position: Position) -> Outcome:
        try:
            settings = self.settings(position)
        except IndexError:
            return Missing.EXCLUDED
        points = self.points[position] = list(
            filter(None, (self.planner.point(cell + settings) for cell in self.cells))
        )
        if not points:
            return Missing.EXCLUDED
        state, value = self.tuning.outcome(points)
        metric = self.planner.sweep.spec.metric
        if value is not None:
            return -value if metric and metric.goal == "max" else value
        return (
            math.inf
            if state == State.DIVERGED
            else Missing.FAILED
            if state in (State.FAILED, State.CANCELLED)
            else Missing.PENDING
        )
