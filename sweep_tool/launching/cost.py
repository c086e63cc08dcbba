"""What some runs will cost, in FLOPs and in time."""

import heapq
from dataclasses import dataclass

from sweep_tool.choose.prediction import Prediction
from sweep_tool.choose.registry import strategy_of
from sweep_tool.planning.parent import RUN_ID
from sweep_tool.sites.executor import Executor
from sweep_tool.spec.language.values import parse_duration
from sweep_tool.status.estimate import Durations
from sweep_tool.status.rows import PlannedRow
from sweep_tool.status.view import View
from sweep_tool.store.records import FINISHED

# Past any of these, a launch from a terminal asks first.
_MANY_RUNS = 200
_MANY_FLOPS = 1e19
_MANY_GPU_HOURS = 24


@dataclass(frozen=True)
class TimeEstimate:
    gpu_hours: float
    seconds: float  # from the first start to the last end, with no wait in a queue
    at_once: int
    money: float | None


@dataclass(frozen=True, kw_only=True)
class LaunchCost:
    runs: int
    flops: float | None  # None if some run has no n_params and tokens
    flops_unshared: float | None  # what the same points would cost without trunks; None if the sweep has none
    flops_in_all: float | None  # with the runs that follow these, if the strategy can tell
    forecast: TimeEstimate | None  # None until runs like all of these have finished


def cost_of(view: View, executor: Executor, rows: list[PlannedRow]) -> LaunchCost:
    unshared = None
    if view.traits.shares_training:
        unshared = sum(view.roles.flops(row.params) or 0.0 for row in rows if not row.is_trunk)
    return LaunchCost(
        runs=len(rows),
        flops=_flops(rows),
        flops_unshared=unshared,
        flops_in_all=_flops_in_all(view),
        forecast=_forecast(view, executor, rows),
    )


def _flops_in_all(view: View) -> float | None:
    own = _flops_to_come(view.prediction) or 0.0
    return own + sum(filter(None, flops_of_ancestors(view).values())) or None


def _flops_to_come(prediction: Prediction | None) -> float | None:
    if not (prediction and prediction.grid_flops):
        return None
    budget_forecast = prediction.budget_forecast()
    return budget_forecast.flops + budget_forecast.flops_to_confirm


def flops_of_ancestors(view: View) -> dict[str, float | None]:
    """Return what each earlier sweep of the chain that chooses its own runs may yet spend, if that can be told."""
    found: dict[str, float | None] = {}
    for plan in view.plan.ancestors:
        name, traits = plan.sweep.name, strategy_of(plan).traits
        if name in view.of_ancestors:
            found[name] = _flops_to_come(view.of_ancestors[name])
        elif plan.sweep.free:
            rows = [row for row in view.ancestors.values() if row.run.sweep == name]
            cells = {plan.sweep.without_free_keys(row.member.cell): row.flops or 0.0 for row in rows}
            spent = sum(row.flops or 0.0 for row in rows if row.status.state in FINISHED)
            found[name] = max(0.0, traits.runs_per_cell * sum(cells.values()) - spent) or None
    return found


def _flops(rows: list[PlannedRow]) -> float | None:
    rows = [row for row in rows if row.flops is not None or RUN_ID not in row.params] or rows  # such as evaluations
    if any(row.flops is None for row in rows):
        return None
    return sum((row.flops or 0.0 for row in rows), 0.0)


def _forecast(view: View, executor: Executor, rows: list[PlannedRow]) -> TimeEstimate | None:
    """Play the runs out in order: each starts on the first lane that is free, once its parent has ended."""
    if not rows:
        return None
    durations = Durations(view, view.earlier_runs)
    free_at = [0.0] * executor.at_once(rows[0].run.resources, len(rows))  # a heap
    ends: dict[str | None, float] = {}
    gpu_seconds = 0.0
    for row in rows:
        seconds, shape = durations.seconds(row), row.run.resources
        if seconds is None:
            return None
        ready = max(ends.get(id, 0.0) for id in (*row.run.needs, row.params.get(RUN_ID)))
        ends[row.id] = max(heapq.heappop(free_at), ready) + seconds
        heapq.heappush(free_at, ends[row.id])
        gpu_seconds += seconds * shape.nodes * executor.gpus_for(shape)
    price = view.sweep.spec.fit.price if view.sweep.spec.fit else None
    return TimeEstimate(gpu_seconds / 3600, max(free_at), len(free_at), price and price * gpu_seconds / 3600)


def is_costly(view: View, rows: list[PlannedRow]) -> bool:
    """Say whether to ask first: the runs are many, or need much compute, or request many GPU-hours."""
    shapes = [row.run.resources for row in rows]
    gpu_hours = sum(shape.nodes * (shape.gpus or 0) * parse_duration(shape.time or "1h") for shape in shapes) / 3600
    flops = max(_flops(rows) or 0, _flops_in_all(view) or 0) if rows else 0
    return len(rows) > _MANY_RUNS or flops > _MANY_FLOPS or gpu_hours > _MANY_GPU_HOURS
