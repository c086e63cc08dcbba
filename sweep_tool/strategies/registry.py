"""The strategies by their sections of the sweep file, and planning a sweep together with its own."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweep_tool.errors import Problems
from sweep_tool.planning.plan import Plan, expand_sweep
from sweep_tool.planning.points import Planner
from sweep_tool.strategies.branch.strategy import Branch
from sweep_tool.strategies.chain import Chain
from sweep_tool.strategies.grid import Grid
from sweep_tool.strategies.search.strategy import SearchStrategy
from sweep_tool.strategies.strategy import Request, Strategy, Wrapper
from sweep_tool.strategies.target.strategy import TargetStrategy
from sweep_tool.strategies.tune.strategy import Tune
from sweep_tool.sweepfile.axes import Cell
from sweep_tool.sweepfile.project import AsLaunched
from sweep_tool.sweepfile.strategy_sections import FreeKey
from sweep_tool.sweepfile.sweep import Sweep, load_sweep

STRATEGIES: dict[str, type[Wrapper]] = {
    "tune": Tune,
    "search": SearchStrategy,
    "target": TargetStrategy,
    "branch": Branch,
}


@dataclass(frozen=True)
class Design:
    """A checked plan, with the strategy that decides which of its runs are wanted."""

    plan: Plan
    strategy: Strategy
    parent: "Design | None" = None

    @property
    def ancestors(self) -> list["Design"]:
        return [self.parent, *self.parent.ancestors] if self.parent else []

    def request(self, groups: Collection[str] | None = None, *, looks_ahead: bool = False) -> Request:
        """Return the request for the sweep's own points, or for those in `groups`."""
        cells = [self.plan.sweep.without_free_keys(point.cell) for point in self.plan.points]
        return Request(cells=cells, groups=groups, looks_ahead=looks_ahead)


def design_of(sweep: Sweep, problems: Problems, locations: dict[str, str] | None = None) -> Design:
    """Plan a sweep and nest its strategies. `problems` has those found in loading it, to report with the rest."""
    parent = design_of(sweep.parent, Problems(), locations) if sweep.parent else None
    plan = expand_sweep(sweep, problems, _first_value, locations, parent.plan if parent else None)
    strategy: Strategy = Grid(plan)
    for section in sweep.strategies:
        strategy = STRATEGIES[section](plan, strategy)
    if parent:
        strategy = Chain(plan, strategy, parent.plan, parent.strategy)
    return Design(plan, strategy, parent)


def load_design(
    path: Path,
    overrides: Sequence[str] = (),
    snapshot: AsLaunched | None = None,
    locations: dict[str, str] | None = None,
) -> Design:
    """Read and plan a sweep file. A worker passes its `snapshot`, and its launch's `locations`."""
    problems = Problems()
    return design_of(load_sweep(path, overrides, problems, snapshot), problems, locations)


def make_plan(path: Path, overrides: Sequence[str] = ()) -> Plan:
    return load_design(path, overrides).plan


def _first_value(planner: Planner, key: FreeKey, cell: Cell) -> Any:
    return STRATEGIES[key.section].first_value(planner, key, cell)
