"""A whole sweep expanded into points."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from sweep_tool.errors import NoValueProblem, Origin, Problems, SweepError
from sweep_tool.planning.files import Files
from sweep_tool.planning.key_roles import check_declared_roles, roles_of_points
from sweep_tool.planning.lineage import check_inheritance, with_parents
from sweep_tool.planning.points import FirstValue, Planner, Point
from sweep_tool.planning.run import Unpassed
from sweep_tool.planning.unused_keys import check_each_axis_matters, check_unread, unpassed_nulls
from sweep_tool.roles import COUNTS, Role, Roles
from sweep_tool.spec.axes import SECTIONS, product, settings_of
from sweep_tool.spec.strategy_sections import PARENT
from sweep_tool.spec.sweep import Sweep

MAX_FAULT_SECONDS = 0.5  # of CPU time in points that fail; more of them are unlikely to show a new problem

_IN_SECTIONS = tuple(f"{name}." for name in SECTIONS)


@dataclass(frozen=True, eq=False)
class Plan:
    sweep: Sweep
    planner: Planner
    points: list[Point]  # where keys are free, each has them at their first values
    excluded: Counter[str]  # points, by the rule that they broke
    varied: list[str]  # the keys that the axes set
    roles: Roles
    warnings: list[str]
    unpassed: list[Unpassed]
    parent: "Plan | None"  # of the sweep that `from` names
    memo: dict[str, Any] = field(default_factory=dict, repr=False)  # what follows from the rest, once it is worked out

    @property
    def ancestors(self) -> list["Plan"]:
        return [self.parent, *self.parent.ancestors] if self.parent else []


def expand_sweep(
    sweep: Sweep,
    problems: Problems,
    first_value: FirstValue,
    locations: dict[str, str] | None = None,
    parent: Plan | None = None,
) -> Plan:
    """Plan every point, or raise all the problems. `problems` already has those found while loading the sweep."""
    fully_loaded = not problems.found
    varied = _varied_names(sweep, parent)
    if parent:
        sweep = with_parents(sweep, parent.planner, parent.points)
    files = Files(sweep.root, sweep.path, locations, parent.planner.files if parent else None)
    planner = Planner(sweep, first_value, files)
    points = _plan_points(planner, problems, fully_loaded=fully_loaded)
    roles = Roles()
    if points and not problems.found:
        params = [point.params for point in points]
        check_declared_roles(sweep, params, points[0].run.trainer.metrics.patterns, problems)
        first, roles = planner.roles, roles_of_points(sweep, params, points[0].run.trainer.roles)
        planner.roles = roles
        if first and any(first.names(role) != roles.names(role) for role in COUNTS):  # the first point misled it
            planner.excluded.clear()
            points = _plan_points(planner, problems, fully_loaded=fully_loaded)

    warnings, unpassed = [], []
    if points and fully_loaded:
        warnings = check_inheritance(planner, points, problems)
    if points and fully_loaded and not (parent and problems.found):
        unpassed = check_unread(planner, points[0].cell, problems)
    some_share_a_run = len({point.run.id for point in points}) < len(points)
    if some_share_a_run and not problems.found:
        points = _without_repeats(points)
        check_each_axis_matters(planner, points, problems)
    problems.check()
    if not points:
        rules = ", ".join(f"'{rule}' excludes {count}" for rule, count in planner.excluded.items())
        raise sweep.file.origin("where").error(f"no point is left: {rules}; loosen a rule")
    may_report_sizes = sweep.spec.target and set(varied) & set(roles.names(Role.WIDTH, Role.DEPTH))
    if "flops" in sweep.spec.budget and not may_report_sizes and any(point.run.flops is None for point in points):
        raise sweep.file.origin("budget", "flops").error(
            "needs each run's cost; set n_params and tokens, or name yours, as in roles: {toks: tokens}"
        )
    unpassed += unpassed_nulls(planner, points)
    warnings += [*sweep.warnings, *sweep.conf.warnings, *(parent.warnings if parent else ())]
    return Plan(sweep, planner, points, planner.excluded.copy(), varied, roles, warnings, unpassed, parent)


def _plan_points(planner: Planner, problems: Problems, *, fully_loaded: bool) -> list[Point]:
    """Return the points that the rules keep. The faults of those that cannot be planned go to `problems`."""
    sweep = planner.sweep
    points = []
    fault_seconds = 0.0
    with problems.collect():
        for cell in product(sweep.axes, Origin(sweep.file.name)):
            began = time.process_time()
            try:
                if point := planner.first_trial(cell) if planner.unsettled_keys(cell) else planner.point(cell):
                    points.append(point)
            except SweepError as error:
                problems.add(error if fully_loaded else _without_unset_names(error))
                fault_seconds += time.process_time() - began
                if fault_seconds > MAX_FAULT_SECONDS:
                    break
    return points


def _without_unset_names(error: SweepError) -> SweepError:
    """Drop the complaints that a name has no value. They follow from a key that has been reported as unreadable."""
    return SweepError(*(problem for problem in error.problems if not isinstance(problem, NoValueProblem)))


def _without_repeats(points: list[Point]) -> list[Point]:
    """Keep one of any points that have the same run and the same parameters."""
    distinct = {(point.run.id, repr(sorted(point.params.items()))): point for point in points}
    return list(distinct.values())


def _varied_names(sweep: Sweep, parent: Plan | None) -> list[str]:
    on_axes = dict.fromkeys(setting.name for setting in settings_of(sweep.axes))
    own = [*on_axes, *(key.name.lstrip("+") for key in sweep.free)]
    if parent is None:
        return own
    set_here = {*own, *(setting.name for setting in sweep.fixed)}
    inherited = [name for name in parent.varied if not name.startswith((f"{PARENT}.", *_IN_SECTIONS))]
    return [*(f"{PARENT}.{name}" if name in set_here else name for name in inherited), *own]
