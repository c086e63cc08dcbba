"""What `sweep plan` tells beyond the points themselves."""

from sweep_tool.execution.invocation import placeholder_values
from sweep_tool.execution.launch import to_start
from sweep_tool.execution.view import Row, View
from sweep_tool.planning.command import command_line, filled_args
from sweep_tool.planning.points import flops
from sweep_tool.planning.values import parse_duration


def command(view: View, row: Row) -> list[str]:
    """Of a first attempt. What only a worker knows, such as `${run.port}`, stays as written."""
    assert row.run
    values = placeholder_values(row.run, view.name, view.plan.planner.locations, view.store.attempt(row.id, 1))
    return command_line(row.run, filled_args(row.run, values), values)


def flops_to_spend(rows: list[Row]) -> float | None:
    """None if some run has no n_params and tokens."""
    costs = [flops(row.params) for row in rows]
    return None if None in costs else sum(filter(None, costs), 0.0)


def cautions(view: View) -> list[str]:
    found = list(view.plan.warnings)
    if any(row.run and row.run.trainer.resume is False for row in to_start(view)):
        found.append("this trainer cannot resume: an interrupted run starts again from the beginning")
    return found


def is_costly(rows: list[Row]) -> bool:
    """Whether to ask first: many runs, much compute, or many GPU-hours requested."""
    shapes = [row.run.resources for row in rows if row.run]
    requested = sum(r.nodes * (r.gpus or 0) * parse_duration(r.time or "1h") for r in shapes) / 3600
    return len(rows) > 200 or (flops_to_spend(rows) or 0) > 1e19 or requested > 24
