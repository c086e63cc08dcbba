"""What `sweep plan` prints."""

import shlex
from typing import Any

import click

from sweep_tool.cli.printing import emit, plural, printable, table
from sweep_tool.cli.summaries import (
    ID_LENGTH,
    budget_forecast_json,
    counts,
    prediction_json,
    print_ancestors,
    print_budget_forecast,
    print_prediction,
)
from sweep_tool.launching.cost import LaunchCost, flops_of_ancestors
from sweep_tool.launching.preview import Preview, differences
from sweep_tool.roles import describe
from sweep_tool.status.columns import varying
from sweep_tool.status.rows import PlannedRow
from sweep_tool.text import span


def cost_text(cost: LaunchCost) -> str:
    parts = [plural(cost.runs, "run")]
    if cost.flops and cost.flops_unshared:
        share = cost.flops / cost.flops_unshared
        parts.append(f"{cost.flops:.3g} FLOPs ({share:.0%} of {cost.flops_unshared:.3g} as separate runs)")
    elif cost.flops:
        parts.append(f"{cost.flops:.3g} FLOPs")
    if forecast := cost.forecast:
        if forecast.gpu_hours:
            parts.append(f"about {forecast.gpu_hours:.3g} GPU-hours")
        if forecast.money:
            parts.append(f"which cost about {forecast.money:,.2f}")
        parts.append(f"about {span(max(1, forecast.seconds))} with {forecast.at_once} at once")
    return ", ".join(parts)


def in_all(cost: LaunchCost) -> str:
    """Return the end of a sentence about what the whole sweep will cost, if that is known."""
    return f", for about {cost.flops_in_all:.2g} FLOPs in all" if cost.flops_in_all else ""


def print_json(preview: Preview) -> None:
    cost = preview.cost()
    fields: dict[str, Any] = {
        "runs": [_run_json(preview, row) for row in preview.view.planned],
        "excluded": preview.view.plan.excluded.total(),
        "roles": preview.view.roles.as_json(),
        "flops": cost.flops,
        "gpu_hours": cost.forecast.gpu_hours if cost.forecast else None,
        "money": cost.forecast.money if cost.forecast else None,
        "seconds": cost.forecast.seconds if cost.forecast else None,
    }
    if preview.view.sweep.parent:
        ancestors = preview.view.ancestors.values()
        fields["parents"] = [_run_json(preview, row) | {"sweep": row.run.sweep} for row in ancestors]
        fields["flops_of_parents"] = flops_of_ancestors(preview.view)
    if cost.flops_unshared is not None:
        fields["flops_unshared"] = cost.flops_unshared
    if prediction := preview.view.prediction:
        fields |= prediction_json(prediction) | {"prospect": budget_forecast_json(prediction)}
    emit({**fields, "warnings": preview.warnings})


def _run_json(preview: Preview, row: PlannedRow) -> dict[str, Any]:
    return {"id": row.id, "state": row.status.state, "params": row.params, "command": preview.command(row)}


def print_commands(preview: Preview) -> None:
    click.echo("\n".join(shlex.join(preview.command(row)) for row in preview.view.chain))


def print_points(preview: Preview) -> None:
    view = preview.view
    names = varying(view)
    cells = [[row.id[:ID_LENGTH], row.status.state.value, *map(row.params.get, names)] for row in view.rows]
    table(["run", "state", *names], cells)
    points, runs = len(view.points), len({row.id for row in view.rows})
    size = plural(points, "point")
    if runs < points:
        size += f" sharing {plural(runs, 'run')}"
    if trunks := len(view.rows) - points:
        size += f" and {plural(trunks, 'trunk')}"
    click.echo()
    print_ancestors(view)
    click.echo(f"{printable(view.name)}: {size}: {counts(view.rows)}")
    if roles := view.roles.as_json():
        click.echo(printable(f"Roles: {describe(roles)}"))
    for rule, count in view.plan.excluded.items():
        click.echo(f"{count:,} excluded by: {printable(rule)}")
    for line in differences(view):
        click.echo(printable(line))
    if not preview.to_start:
        click.echo("Nothing to run.")
        print_prediction(view.prediction)
        return
    click.echo(f"To run: {cost_text(preview.cost())}")
    if view.traits.outlook:
        click.echo(f"More follow as results come in, {view.traits.outlook}.")
    print_budget_forecast(view.prediction)
    for name, flops in flops_of_ancestors(view).items():
        amount = f"about {flops:.2g} more FLOPs" if flops else "more runs"
        click.echo(f"This launch also lets {printable(name)} choose and train its own runs: {amount}.")
        print_budget_forecast(view.of_ancestors.get(name))
