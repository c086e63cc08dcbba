"""Where a target sweep stands: the chosen points, what became of each, and what the others would cost."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from sweep_tool.choose.budget import Allowance
from sweep_tool.choose.history import UNDER_WAY, History
from sweep_tool.choose.strategy import Expansion, Member, Request, Strategy
from sweep_tool.costs import COSTS, Work, cost_of_all
from sweep_tool.laws.estimate import Array
from sweep_tool.spec.axes import Cell
from sweep_tool.store.records import FINISHED, State
from sweep_tool.target.candidates import Candidates
from sweep_tool.target.picker import Picker
from sweep_tool.target.pool import Goal
from sweep_tool.target.prices import Prices


class Standing:
    """An expansion, sorted by the cells that were asked about."""

    def __init__(self, candidates: Candidates, expansion: Expansion, request: Request, history: History) -> None:
        self.candidates, self.expansion, self.request, self.history = candidates, expansion, request, history
        self.members: dict[Cell, list[Member]] = defaultdict(list)
        for member in expansion.members:
            self.members[candidates.sweep.without_free_keys(member.cell)].append(member)

    @cached_property
    def prices(self) -> Prices:
        return Prices(self.candidates, self.expansion.members, self.history)

    def state(self, cell: Cell) -> State | None:
        """Return the state of the run that stands for a cell, or None if rules exclude all of its runs."""
        if cell in self.expansion.best:
            return self.history.outcome(self.expansion.best[cell]).state
        return self.expansion.undecided.get(cell)

    def winner(self, cell: Cell) -> Member | None:
        """Return the member that stands for a cell, if it has a result."""
        best = self.expansion.best.get(cell)
        if best is None or self.history.outcome(best).value is None:
            return None
        return next(member for member in self.members[cell] if member.run.id == best.id)

    def unpaid(self, cells: Sequence[Cell]) -> list[Member]:
        """Return the members that are wanted, and that have not been charged to the budget."""
        charges, outcome = self.history.ledger.charges, self.history.outcome
        members = (member for cell in cells for member in self.members[cell])
        return [each for each in members if each.run.id not in charges and outcome(each.run).state in UNDER_WAY]

    def price_now(self, cells: Sequence[Cell]) -> dict[str, float]:
        return cost_of_all(self.prices.of(Work(each.params, self.request.price(each))) for each in self.unpaid(cells))

    def price_later(self, number: int) -> dict[str, float]:
        """Return what to set aside for the trials that a candidate may yet need."""
        candidate = self.candidates.all[number]
        runs = sum(self.expansion.to_come.get(cell, 0) for cell in candidate.cells)
        if not runs:
            return dict.fromkeys(COSTS, 0.0)
        one = Work(candidate.params, candidate.flops / len(candidate.cells))
        return {unit: runs * amount for unit, amount in cost_of_all([one]).items()}

    @cached_property
    def costs(self) -> Array:
        """What each candidate would take, in each unit. That is NaN, which no budget covers, if it has ended."""
        costs = np.full((len(self.candidates.all), len(COSTS)), np.nan)
        number_of = self.candidates.number_of_cell
        for number in {number_of[cell] for cell in self.request.cells if self.state(cell) in UNDER_WAY}:
            now, later = self.price_now(self.candidates.all[number].cells), self.price_later(number)
            costs[number] = [now[unit] + later[unit] for unit in COSTS]
        return costs

    @cached_property
    def finished(self) -> list[Cell]:
        return [cell for cell in self.request.cells if self.state(cell) in (*FINISHED, State.PRUNED)]


class TargetProgress:
    """`picks` are the chosen candidates by number, in order. `confirming` are the cells of targets to train."""

    def __init__(self, survey: Standing, inner: Strategy, picks: list[int], confirming: list[Cell]) -> None:
        """`survey` is the expansion of every candidate, as if all were chosen."""
        self.survey, self.inner, self.picks, self.confirming = survey, inner, picks, confirming
        self.candidates, self.history = survey.candidates, survey.history
        picked = [cell for number in picks for cell in self.candidates.all[number].cells]
        self.cells = list(dict.fromkeys([*picked, *survey.finished]))
        self.stopped_short: list[int] = []  # picks that want more runs than the budget has left
        self.standing = self._expand()
        self._pay()
        if self.stopped_short:
            self.standing = self._expand()

    def _expand(self) -> Standing:
        closed = frozenset(cell for number in self.stopped_short for cell in self.candidates.all[number].cells)
        request = replace(
            self.survey.request,
            cells=[*self.cells, *self.confirming],
            closed=closed,
            beyond=frozenset(self.confirming),
        )
        return Standing(self.candidates, self.inner.expand(request, self.history), request, self.history)

    def _pay(self) -> None:
        """Pay for the runs that each pick wants now, in order. Those that the budget does not cover are withheld."""
        budget = self.candidates.sweep.spec.budget
        prices = self.standing.prices = self.survey.prices
        self.charges = [each._replace(work=prices.of(each.work)) for each in self.history.ledger.charges.values()]
        self.allowance = Allowance.to_plan_by(budget, self.charges)
        self.allowance.awaits_speed |= prices.are_unknown and "flops" in budget
        self.withheld: set[str] = set()
        self.under_way: list[int] = []
        for number in self.picks:
            cells = self.candidates.all[number].cells
            if not any(self.standing.state(cell) in UNDER_WAY for cell in cells):
                continue
            if self.allowance.covers(price := self.standing.price_now(cells)):
                self.allowance.take(price)
                self.under_way.append(number)
                continue
            self.withheld |= {member.run.id for member in self.standing.unpaid(cells)}
            paid = [each for cell in cells for each in self.standing.members[cell] if each.run.id not in self.withheld]
            is_training = any(self.history.outcome(member.run).state in UNDER_WAY for member in paid)
            (self.under_way if is_training else self.stopped_short).append(number)
        for number in self.under_way:
            self.allowance.take(self.standing.price_later(number))

    def results(self, unseen: Collection[int] = ()) -> dict[Cell, Member]:
        """Return the run that stands for each chosen cell with a result, apart from those of the unseen picks."""
        cells = (cell for cell in self.cells if self.candidates.number_of_cell[cell] not in unseen)
        return {cell: member for cell in cells if (member := self.standing.winner(cell))}

    def diverged(self, unseen: Collection[int] = ()) -> list[Member]:
        """Return the chosen runs that diverged, apart from those of the unseen picks."""
        cells = (cell for cell in self.cells if self.candidates.number_of_cell[cell] not in unseen)
        members = (member for cell in cells for member in self.standing.members[cell] if not member.is_trunk)
        return [member for member in members if self.history.outcome(member.run).state == State.DIVERGED]

    def at_every_rate(self) -> list[Member]:
        """Return the chosen runs that have a result, with the trials that lost to another, and those that diverged."""
        members = (member for cell in self.cells for member in self.standing.members[cell] if not member.is_trunk)
        return [*(each for each in members if self.history.outcome(each.run).value is not None), *self.diverged()]

    def _picks_in(self, *states: State) -> list[int]:
        return [
            number
            for number in self.picks
            if any(self.standing.state(cell) in states for cell in self.candidates.all[number].cells)
        ]

    @property
    def failed(self) -> list[int]:
        return sorted({*self._picks_in(State.FAILED, State.CANCELLED), *self.held})

    @property
    def held(self) -> list[int]:
        """The picks that have finished, and whose rows do not count."""
        best, all = self.standing.expansion.best, self.candidates.all
        runs = ((number, best[cell]) for number in self.picks for cell in all[number].cells if cell in best)
        return list(dict.fromkeys(number for number, run in runs if self.history.outcome(run).is_held))

    @property
    def is_mostly_held(self) -> bool:
        """Whether more picks would probably be of no use either."""
        return len(self.held) > max(1, len(self.picks) / 2)

    @property
    def cannot_price(self) -> bool:
        """Whether the budget is in FLOPs, which only the trainer could tell, and a run has ended without doing so."""
        return self.survey.prices.are_unknown and "flops" in self.candidates.sweep.spec.budget and bool(self.results())

    @property
    def has_mostly_failed(self) -> bool:
        return 2 * len(self.failed) >= len(self.picks) > 0

    def spent_on_others(self) -> str | None:
        """Say what runs that are no longer candidates took of the budget, as after a change of the trainer."""
        own = {member.run.id for member in self.standing.expansion.members}
        others = [charge for id, charge in self.history.ledger.charges.items() if id not in own and not charge.is_trunk]
        if not others:
            return None
        flops = sum(charge.flops for charge in others)
        amount = f", for {flops:.2g} FLOPs," if flops > len(others) else ""
        return f"{len(others)} earlier runs of this sweep{amount} are no longer among its candidates"

    def _refund(self, unseen: Collection[int]) -> float:
        """Return what the budget got back from unseen picks that ended early. The next pick must not count on it."""
        charges = self.history.ledger.charges
        cells = (cell for number in unseen for cell in self.candidates.all[number].cells)
        runs = [member.run for cell in cells for member in self.standing.members[cell] if member.run.id in charges]
        ended = [run for run in runs if not charges[run.id].is_under_way and not charges[run.id].is_done]
        return sum((run.flops or 1.0) - charges[run.id].flops for run in ended)

    def picker(self, goals: Sequence[Goal], unseen: Collection[int], outliers: Collection[str]) -> Picker:
        """The unseen picks count as under way. `outliers` has the ids of runs whose losses were left out of the fit."""
        number_of = self.candidates.number_of_cell
        under_way = [number for number in self.picks if number in unseen or number in self.under_way]
        results = self.results(under_way)
        observed = {number_of[cell] for cell, member in results.items() if member.run.id not in outliers}
        lost = {number_of[cell] for cell in self.cells} - observed - set(under_way)
        costs = self.survey.costs.copy()
        costs[self.candidates.known.covered(self.history)] = np.nan
        left = self.allowance.left
        by_unit = dict(zip(COSTS, costs.T, strict=True))
        for unit in by_unit.keys() - {"flops", "runs"}:  # the picker itself keeps count of those two
            costs[by_unit[unit] > max(0.0, left[unit])] = np.nan
        return Picker(
            self.candidates.pool,
            goals,
            flops=by_unit["flops"],
            runs=by_unit["runs"],
            flops_left=max(0.0, left["flops"] - self._refund(unseen)),
            runs_left=max(0.0, left["runs"]),
            budget=self.allowance.caps["flops"],
            observed=sorted(observed),
            under_way=under_way,
            lost=sorted(lost),
            diverged=sorted(lost - {*self.failed, *self._picks_in(State.PRUNED)}),
        )
