"""The commands plan, launch, cancel and clean."""

import sys
from pathlib import Path

import click

from sweep_tool.cli import options
from sweep_tool.errors import first_few


@click.command()
@options.sweep_file()
@options.as_json
@click.option("--script", is_flag=True, help="Show the Slurm batch script for each shape of resources.")
@click.option("--commands", is_flag=True, help="Show each run's command line.")
def plan(
    file: Path, overrides: tuple[str, ...], where: str | None, as_json: bool, script: bool, commands: bool
) -> None:
    """Check a sweep and show its points, their states and the cost. Writes nothing.

    \b
    Example:
      sweep plan sweeps/quant_scaling.yaml bits=3,4 executor=slurm
    """
    from sweep_tool.cli import planning, printing
    from sweep_tool.launching.preview import preview

    found = preview(options.query(file, overrides, where))
    if as_json:
        planning.print_json(found)
    elif script:
        click.echo("\n".join(found.scripts()))
    elif commands:
        planning.print_commands(found)
    else:
        planning.print_points(found)
    printing.notes(found.warnings, "warning")
    printing.notes(note for note in found.view.all_notes if note not in found.warnings)


@click.command()
@options.sweep_file()
@options.as_json
@click.option("--retry", is_flag=True, help="Also start failed and cancelled runs.")
@click.option("--retrain", is_flag=True, help="Also train again the finished runs of another version.")
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Start only the first N.")
@click.option("--wait/--detach", default=None, help="Stay until the runs end. Default: locally yes, on Slurm no.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask before a costly launch.")
def launch(
    file: Path,
    overrides: tuple[str, ...],
    where: str | None,
    as_json: bool,
    retry: bool,
    retrain: bool,
    limit: int | None,
    wait: bool | None,
    yes: bool,
) -> int:
    """Start the runs that are not finished. Always safe to repeat.

    \b
    Example:
      sweep launch sweeps/quant_scaling.yaml --where 'bits == 4'
    """
    from sweep_tool.cli.launching import Terminal
    from sweep_tool.launching import launch as launching

    query = options.query(file, overrides, where)
    terminal = Terminal(query, as_json=as_json, yes=yes)
    outcome = launching.launch(query, terminal, retry=retry, retrain=retrain, limit=limit, wait=wait)
    terminal.conclude(outcome)
    return 1 if outcome.went_wrong else 0


@click.command()
@options.sweep_file()
@options.everything
@options.as_json
@click.option("--unwanted", is_flag=True, help="Only the runs of earlier launches that the file no longer has.")
def cancel(
    file: Path, overrides: tuple[str, ...], where: str | None, everything: bool, as_json: bool, unwanted: bool
) -> None:
    """Cancel running and queued runs. Running ones may save a checkpoint first.

    Overrides narrow it to the runs that they name, unless you add --all.

    \b
    Example:
      sweep cancel sweeps/quant_scaling.yaml --where 'lr > 0.01'
    """
    from sweep_tool.cli import printing, summaries
    from sweep_tool.launching import cancel as cancelling

    if unwanted and (where or everything):
        raise click.UsageError("--unwanted cannot be combined with --where or --all")
    query = options.query(file, overrides, where, everything=everything)
    cancelled = cancelling.cancel_unwanted(query) if unwanted else cancelling.cancel(query)
    now = summaries.counts(cancelled.view.with_ancestors)
    if as_json:
        printing.emit(summaries.status_json(cancelled.view))
    elif cancelled.runs:
        click.echo(f"Cancelled {printing.plural(cancelled.runs, 'run')}. Now: {now}.")
        for words in cancelled.resume_with:
            click.echo(f"To go on with them: {printing.again('launch', file, words, '--retry')}")
    else:
        click.echo(f"Nothing to cancel: {now}.")
    printing.notes(cancelled.view.notes)


@click.command()
@options.sweep_file()
@options.everything
@options.as_json
@click.option(
    "--trunks", is_flag=True, help="Also the trunks that no branch needs, which a larger budget could continue."
)
@click.option("--shared", is_flag=True, help="Also the checkpoints of runs that another sweep has too.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
def clean(
    file: Path,
    overrides: tuple[str, ...],
    where: str | None,
    everything: bool,
    as_json: bool,
    trunks: bool,
    shared: bool,
    yes: bool,
) -> None:
    """Free finished runs' checkpoints, and unused snapshots. It lists them and asks; results and logs stay.

    \b
    Example:
      sweep clean sweeps/quant_scaling.yaml --where 'val_loss > 2'
    """
    from sweep_tool.cli import printing
    from sweep_tool.launching import cleaning
    from sweep_tool.status.opening import open_planned

    view = open_planned(options.query(file, overrides, where, everything=everything))
    items, spared = cleaning.removable(view, trunks=trunks, shared=shared)
    total = f"{sum(item.size for item in items) / 1e6:,.1f} MB in {printing.plural(len(items), 'folder')}"
    for item in items:
        files = printing.printable(f": {first_few(item.files, limit=6)}") if item.files else ""
        click.echo(f"{item.size / 1e6:12,.1f} MB  {item.kind:11}  {printing.near(item.path)}{files}", err=as_json)
    agreed = bool(items) and (yes or (sys.stdin.isatty() and click.confirm(f"Remove {total}?", err=True)))
    if agreed:
        cleaning.remove(view.store, items)
        click.echo(f"Freed {total}.", err=as_json)
    elif items:
        click.echo(f"Nothing was removed; --yes frees {total}.", err=as_json)
    else:
        click.echo("Nothing to free.", err=as_json)
    if spared:
        printing.notes(
            [f"kept the checkpoints of {printing.plural(spared, 'run')} that another sweep has; see --shared"]
        )
    printing.notes(view.survey.notes)
    if as_json:
        printing.emit({"removed": agreed, "folders": [{**vars(item), "path": str(item.path)} for item in items]})
