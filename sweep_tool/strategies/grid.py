"""The innermost strategy, and the only one of a plain sweep: each cell is one run."""

from sweep_tool.planning.plan import Plan
from sweep_tool.planning.points import Point
from sweep_tool.strategies.history import History
from sweep_tool.strategies.strategy import Expansion, Member, Request, Strategy, Traits
from sweep_tool.sweepfile.axes import Cell


class Grid(Strategy):
    """It ignores a request's groups: `branch` needs to see the other runs too, to continue from their trunks."""

    def __init__(self, plan: Plan) -> None:
        self.planner = plan.planner
        self.planned: dict[Cell, Point | None] = {point.cell: point for point in plan.points}

    @property
    def traits(self) -> Traits:
        return Traits(prunes=self.planner.sweep.spec.stop.prunes)

    def expand(self, request: Request, history: History) -> Expansion:
        expansion = Expansion()
        for cell in request.cells:
            if cell not in self.planned:
                self.planned[cell] = self.planner.probe(cell) if cell in request.beyond else self.planner.point(cell)
            if point := self.planned[cell]:
                expansion.members.append(Member(params=point.params, run=point.run, cell=cell, group=point.run.id))
                expansion.best[cell] = point.run
        return expansion
