"""What `sweep plan` prints."""

import shlex
import shutil

import click

from sweep_tool.cli.printing import emit, notes, plural, printable, table
from sweep_tool.cli.summaries import ID_LENGTH, counts, print_notes
from sweep_tool.errors import SweepError
from sweep_tool.executors.slurm.executor import SlurmExecutor
from sweep_tool.launching import launch, preview
from sweep_tool.launching.changes import differences
from sweep_tool.status.columns import varying
from sweep_tool.status.survey import span
from sweep_tool.status.view import Row, View


def cost(view: View, rows: list[Row]) -> str:
    spend = preview.flops_to_spend(rows)
    text = plural(len(rows), "run") + (f", {spend:.3g} FLOPs" if spend else "")
    if spend and view.plan.forks:
        text += f" ({spend / preview.flops_unshared(rows):.0%} of {preview.flops_unshared(rows):.3g} as separate runs)"
    if expected := preview.forecast(view, rows):
        text += f", about {expected.gpu_hours:.3g} GPU-hours" * bool(expected.gpu_hours)
        text += f", about {span(max(1, expected.seconds))} with {expected.at_once} at once"
    return text


def show(view: View, as_json: bool, script: bool, commands: bool) -> None:
    rows = launch.to_start(view)
    executor = launch.executor_for(view)
    shapes = list({row.run.resources: None for row in rows or view.rows if row.run})
    on_cluster = isinstance(executor, SlurmExecutor) and shutil.which("sbatch")
    warnings = preview.cautions(view, rows) + (executor.check(shapes) if on_cluster and shapes else [])
    try:  # a sweep can be planned on a machine where it cannot run
        warnings += launch.check(view, rows, executor=not on_cluster)
    except SweepError as error:
        warnings += [f"cannot launch here: {problem}" for problem in error.problems]
    if as_json:
        runs = [
            {"id": row.id, "state": row.status.state, "params": row.params, "command": preview.command(view, row)}
            for row in view.rows
        ]
        excluded = view.plan.excluded.total()
        expected = preview.forecast(view, rows)
        costs = {
            "flops": preview.flops_to_spend(rows),
            "gpu_hours": expected and expected.gpu_hours,
            "seconds": expected and expected.seconds,
        }
        costs |= {"flops_unshared": preview.flops_unshared(rows)} if view.plan.forks else {}
        emit({"runs": runs, "excluded": excluded, **costs, "warnings": warnings})
    elif script:
        if not isinstance(executor, SlurmExecutor):
            raise SweepError("--script: only Slurm has a batch script; add executor=slurm")
        click.echo("\n".join(executor.scripts(shapes)))
    elif commands:
        click.echo("\n".join(shlex.join(preview.command(view, row)) for row in view.rows))
    else:
        _describe(view, rows)
    notes(warnings, "warning")
    print_notes(view)


def _describe(view: View, rows: list[Row]) -> None:
    names = varying(view)
    cells = [[row.id[:ID_LENGTH], row.status.state.value, *map(row.params.get, names)] for row in view.rows]
    table(["run", "state", *names], cells)
    runs = len({row.id for row in view.rows})
    sharing = f" sharing {plural(runs, 'run')}" if runs < len(view.points) else ""
    sharing += f" and {plural(len(view.rows) - len(view.points), 'trunk')}" * (len(view.points) < len(view.rows))
    click.echo(f"\n{printable(view.name)}: {plural(len(view.points), 'point')}{sharing}: {counts(view.rows)}")
    for rule, count in view.plan.excluded.items():
        click.echo(f"{count:,} excluded by: {printable(rule)}")
    for line in differences(view):
        click.echo(printable(line))
    click.echo(f"To run: {cost(view, rows)}" if rows else "Nothing to run.")
    if rows and (search := view.sweep.spec.search):
        click.echo(f"More follow as results come in, up to {search.trials} trials for each point.")
    elif rows and view.sweep.free:
        click.echo("More follow as results come in, until each point's best value is bracketed.")
