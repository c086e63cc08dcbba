"""The commands status, show, logs and accept."""

import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sweep_tool.cli import options

if TYPE_CHECKING:
    from sweep_tool.status.opening import Query
    from sweep_tool.status.view import View

_WATCH_EVERY = 3.0


@click.command()
@options.sweep_file(required=False)
@options.everything
@options.as_json
@click.option("--watch", "-w", is_flag=True, help="Follow the runs until none is going on. Ctrl-C only stops watching.")
def status(
    file: Path | None, overrides: tuple[str, ...], where: str | None, everything: bool, as_json: bool, watch: bool
) -> None:
    """Show the state of each run, and why. With no file, list the project's sweeps.

    \b
    Example:
      sweep status sweeps/quant_scaling.yaml --where 'state == "failed"'
    """
    from sweep_tool.cli import printing, summaries
    from sweep_tool.status.opening import Others, Query, open_status

    if file is None:
        if where or watch:
            raise click.UsageError("--where and --watch need a sweep file")
        summaries.print_sweeps(as_json=as_json)
        return
    query = Query(file, overrides, where, Others.ALL if everything else Others.UNDER_WAY)
    view = _watched(query, quiet=as_json) if watch else open_status(query)
    if as_json:
        printing.emit(summaries.status_json(view))
    else:
        summaries.print_status(view)
    summaries.print_notes(view)


def _watched(query: "Query", *, quiet: bool) -> "View":
    """Show a sweep's progress until none of its runs is going on, and return it as it is then."""
    from sweep_tool.cli.live import display
    from sweep_tool.status.looking import followed
    from sweep_tool.status.opening import open_planned

    view = open_planned(query)
    ids: set[str] = set()
    with display(view, ids, is_stopped=lambda: False, quiet=quiet) as show:
        while any(row.status.served for row in view.with_ancestors):
            ids.update(row.id for row in view.with_ancestors)
            show(view)
            time.sleep(_WATCH_EVERY)
            view = followed(view)
    return view


@click.command()
@options.run
@options.as_json
def show(words: tuple[str, ...], as_json: bool) -> None:
    """Show a run's parameters, attempts, command and folder. RUN is any unique start of its id.

    \b
    Example:
      sweep show c41f
    """
    from sweep_tool.cli.details import print_details
    from sweep_tool.cli.printing import emit
    from sweep_tool.status.run_details import describe_run

    named = options.find_named_run(words)
    details = describe_run(named)
    if as_json:
        emit(asdict(details))
    else:
        print_details(details)


@click.command()
@options.run
@click.option("--follow", "-f", is_flag=True, help="Keep printing, through later attempts, until the run ends.")
@click.option("--attempt", type=int, metavar="N", help="An earlier attempt than the last.")
def logs(words: tuple[str, ...], follow: bool, attempt: int | None) -> None:
    """Print a run's output. RUN is any unique start of its id.

    \b
    Example:
      sweep logs c41f --follow
    """
    from sweep_tool.cli.printing import near
    from sweep_tool.status.run_details import read_output

    named = options.find_named_run(words)
    last = None
    for path, chunk in read_output(named.store, named.id, attempt, follow=follow):
        if path != last:
            click.echo(f"==> {near(path)} <==", err=True)
            last = path
        sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()


@click.command()
@options.sweep_file()
@options.everything
@options.as_json
def accept(file: Path, overrides: tuple[str, ...], where: str | None, everything: bool, as_json: bool) -> None:
    """Record that the results stand, despite their caveats and any edit since. They then count.

    \b
    Example:
      sweep accept sweeps/quant_scaling.yaml --where 'model == "7k"'
    """
    from sweep_tool.cli import printing, summaries
    from sweep_tool.launching.versions import accept as accept_caveats
    from sweep_tool.status.opening import open_results

    view = open_results(options.query(file, overrides, where, everything=everything))
    accepted = accept_caveats(view)
    if as_json:
        printing.emit({"accepted": [{"id": row.id, "caveat": clause} for row, clause in accepted]})
    elif accepted:
        printing.table(["run", "caveat"], [[row.id[: summaries.ID_LENGTH], clause] for row, clause in accepted])
        click.echo(f"\nAccepted {printing.plural(len(accepted), 'caveat')}.")
    else:
        click.echo("There is no caveat to accept.")
    printing.notes(view.notes)
