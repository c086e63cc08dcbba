"""The strategies by their sections of the sweep file, and planning a sweep together with its own."""

import pkgutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sweep_tool.choose.chain import Chain
from sweep_tool.choose.strategy import Grid, Strategy, Wrapper
from sweep_tool.errors import Problems
from sweep_tool.planning.plan import Plan, expand_sweep
from sweep_tool.planning.points import Planner
from sweep_tool.spec.axes import Cell
from sweep_tool.spec.project import AsLaunched
from sweep_tool.spec.strategy_sections import FreeKey
from sweep_tool.spec.sweep import Sweep, load_sweep

# Where each one's class is. Only a sweep that uses it loads it.
STRATEGIES = {
    "tune": "choose.tune.strategy:Tune",
    "search": "choose.search.strategy:SearchStrategy",
    "target": "target.strategy:TargetStrategy",
    "branch": "choose.branch:Branch",
}


def plan_of(sweep: Sweep, problems: Problems, locations: dict[str, str] | None = None) -> Plan:
    """Plan a sweep and check its strategies. `problems` has those found in loading it, to report with the rest."""
    parent = plan_of(sweep.parent, Problems(), locations) if sweep.parent else None
    plan = expand_sweep(sweep, problems, _first_value, locations, parent)
    strategy_of(plan)
    return plan


def make_plan(
    path: Path,
    overrides: Sequence[str] = (),
    snapshot: AsLaunched | None = None,
    locations: dict[str, str] | None = None,
) -> Plan:
    """Read and plan a sweep file. A worker passes its `snapshot`, and its launch's `locations`."""
    problems = Problems()
    return plan_of(load_sweep(path, overrides, problems, snapshot), problems, locations)


def strategy_of(plan: Plan) -> Strategy:
    """Nest the plan's strategies. Raise SweepError if one cannot work on it."""
    if "strategy" not in plan.memo:
        strategy: Strategy = Grid(plan)
        for section in plan.sweep.strategies:
            strategy = _load(section)(plan, strategy)
        plan.memo["strategy"] = (
            Chain(plan, strategy, plan.parent, strategy_of(plan.parent)) if plan.parent else strategy
        )
    return plan.memo["strategy"]


def _load(section: str) -> type[Wrapper]:
    return pkgutil.resolve_name(f"sweep_tool.{STRATEGIES[section]}")


def _first_value(planner: Planner, key: FreeKey, cell: Cell) -> Any:
    return _load(key.section).first_value(planner, key, cell)
