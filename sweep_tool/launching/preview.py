"""What `sweep plan` tells beyond the points themselves: commands, cost and cautions."""

import heapq
from dataclasses import dataclass

from sweep_tool.attempt.invocation import extra_args, placeholder_values
from sweep_tool.executors.local.machine import count_cores, find_gpus, gpus_for
from sweep_tool.language.values import is_number, parse_duration
from sweep_tool.laws.design import faults
from sweep_tool.planning.command import command_line, filled_args
from sweep_tool.planning.points import flops
from sweep_tool.status.estimate import Durations
from sweep_tool.status.survey import span
from sweep_tool.status.view import Row, View
from sweep_tool.sweepfile.schema import Slurm


def command(view: View, row: Row) -> list[str]:
    """Of a first attempt. What only a worker knows, such as `${run.port}`, stays as written."""
    assert row.run
    values = placeholder_values(row.run, view.name, view.plan.planner.locations, view.store.attempt(row.id, 1))
    return command_line(row.run, filled_args(row.run, values, extra_args(row.run)), values)


def flops_to_spend(rows: list[Row]) -> float | None:
    """None if some run has no n_params and tokens."""
    costs = [row.run.flops for row in rows if row.run]
    return None if None in costs else sum(filter(None, costs), 0.0)


def flops_unshared(rows: list[Row]) -> float:
    """What the same points would cost without trunks."""
    return sum(flops(row.params) or 0.0 for row in rows if not row.is_trunk)


@dataclass(frozen=True)
class Forecast:
    gpu_hours: float
    seconds: float  # from the first start to the last end, with no wait in a queue
    at_once: int


def forecast(view: View, rows: list[Row]) -> Forecast | None:
    """None until runs like all of these have finished."""
    durations = Durations(view.rows, view.earlier_runs)
    times = [(row.run, durations.seconds(row)) for row in rows if row.run]
    if not times or any(seconds is None for _, seconds in times):
        return None
    settings, shape = view.plan.planner.executor, times[0][0].resources
    devices = [] if isinstance(settings, Slurm) else find_gpus()
    if isinstance(settings, Slurm):
        at_once = settings.max_running or len(times)
    else:
        gpus = gpus_for(shape, devices)
        at_once = max(
            1, int(min(settings.slots or count_cores() // shape.cpus, len(devices) // gpus if gpus else len(times)))
        )
    lanes, ends, gpu_seconds = [0.0] * min(at_once, len(times)), {None: 0.0}, 0.0
    for run, seconds in times:
        ends[run.id] = max(lanes[0], ends.get(run.parent, 0.0)) + (seconds or 0)  # type: ignore[index,arg-type]
        heapq.heapreplace(lanes, ends[run.id])  # type: ignore[index]
        gpu_seconds += (seconds or 0) * run.resources.nodes * gpus_for(run.resources, devices)
    return Forecast(gpu_seconds / 3600, max(lanes), len(lanes))


def cautions(view: View, rows: list[Row]) -> list[str]:
    """About the sweep, and these rows of it that are to start."""
    found = list(view.plan.warnings)
    if any(row.run and row.run.trainer.resume is False for row in rows):
        found.append("this trainer cannot resume: an interrupted run starts again from the beginning")
    durations = Durations(view.rows, view.earlier_runs) if rows else Durations([], [])
    limits = [
        (durations.seconds(row) or 0, row.run.resources.time) for row in rows if row.run and row.run.resources.time
    ]
    if short := [(needed, limit) for needed, limit in limits if needed > 0.9 * parse_duration(limit)]:
        needed, limit = max(short)
        found.append(
            f"resources.time looks too short for {len(short)} of the runs: {limit}, but one needs {span(needed)}"
        )
    return found + (_design_faults(view) if rows else [])


def _design_faults(view: View) -> list[str]:
    """Whether the sweep's law could be fitted if every run finished. What tuning or searching will add is unknown."""
    spec = view.sweep.spec
    if not spec.fit:
        return []
    if set(view.sweep.free) - {spec.fit.lr or "lr", spec.fit.batch or "batch_size"}:
        return []
    table = [point.params for point in view.plan.points]
    sized = all(is_number(params.get(spec.fit.n or "n_params", params.get("model.n_params"))) for params in table)
    options = spec.fit.model_dump(exclude_none=True, exclude={"where", "loss"})
    found = faults(table, options) if sized else []
    return [f"the sweep cannot identify its law: {'; '.join(found)}"] * bool(found)


def is_costly(rows: list[Row]) -> bool:
    """Whether to ask first: many runs, much compute, or many GPU-hours requested."""
    shapes = [row.run.resources for row in rows if row.run]
    requested = sum(r.nodes * (r.gpus or 0) * parse_duration(r.time or "1h") for r in shapes) / 3600
    return len(rows) > 200 or (flops_to_spend(rows) or 0) > 1e19 or requested > 24
