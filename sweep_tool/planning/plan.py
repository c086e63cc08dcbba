"""A whole sweep expanded into points."""

import time
from collections import Counter
from dataclasses import dataclass

from sweep_tool.errors import NoValueProblem, Origin, Problems, SweepError
from sweep_tool.planning.points import FirstValue, Planner, Point
from sweep_tool.planning.unused_keys import check_each_axis_matters, check_unread
from sweep_tool.sweepfile.axes import product, settings_of
from sweep_tool.sweepfile.sweep import Sweep

MAX_FAULT_SECONDS = 0.5  # of CPU time in points that fail; more of them are unlikely to show a new problem


@dataclass(frozen=True)
class Plan:
    sweep: Sweep
    planner: Planner
    points: list[Point]  # where keys are free, each has them at their first values
    excluded: Counter[str]  # points, by the rule that they broke
    varied: list[str]  # the keys that the axes set
    warnings: list[str]


def expand_sweep(
    sweep: Sweep, problems: Problems, first_value: FirstValue, locations: dict[str, str] | None = None
) -> Plan:
    """Plan every point, or raise all the problems. `problems` already has those found while loading the sweep."""
    fully_loaded = not problems.found
    planner = Planner(sweep, first_value, locations)
    points = _plan_points(planner, problems, fully_loaded=fully_loaded)
    warnings = []
    if points and fully_loaded:
        warnings = check_unread(planner, points[0].cell, problems)
    some_share_a_run = len({point.run.id for point in points}) < len(points)
    if some_share_a_run and not problems.found:
        points = _without_repeats(points)
        check_each_axis_matters(planner, points, problems)
    problems.check()
    if not points:
        rules = ", ".join(f"'{rule}' excludes {count}" for rule, count in planner.excluded.items())
        raise sweep.file.origin("where").error(f"no point is left: {rules}; loosen a rule")
    if sweep.spec.budget and sweep.spec.budget.flops and any(point.run.flops is None for point in points):
        raise sweep.file.origin("budget", "flops").error("needs each run's cost; set n_params and tokens, or flops")
    return Plan(sweep, planner, points, planner.excluded.copy(), _varied_names(sweep), warnings)


def _plan_points(planner: Planner, problems: Problems, *, fully_loaded: bool) -> list[Point]:
    """Return the points that the rules keep. The faults of those that cannot be planned go to `problems`."""
    sweep = planner.sweep
    plan_cell = planner.first_trial if sweep.free else planner.point
    points = []
    fault_seconds = 0.0
    with problems.collect():
        for cell in product(sweep.axes, Origin(sweep.file.name)):
            began = time.process_time()
            try:
                if point := plan_cell(cell):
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


def _varied_names(sweep: Sweep) -> list[str]:
    on_axes = dict.fromkeys(setting.name for setting in settings_of(sweep.axes))
    return [*on_axes, *(key.name.lstrip("+") for key in sweep.free)]
