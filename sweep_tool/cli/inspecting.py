"""status, show and logs."""

import sys
import time
from pathlib import Path

import click

from sweep_tool.cli import options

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
    from sweep_tool.status.view import open_view

    if file is None:
        if where or watch:
            raise click.UsageError("--where and --watch need a sweep file")
        summaries.print_sweeps(as_json)
        return
    view = open_view(file, overrides, where, everything, live=True, brief=not watch)
    if watch:
        from sweep_tool.cli.live import display

        ids: set[str] = set()
        with display(view, ids, lambda: False, as_json) as show:
            while any(row.status.served for row in view.rows):
                ids.update(row.id for row in view.rows)
                show()
                time.sleep(_WATCH_EVERY)
                view.follow()
    if as_json:
        printing.emit(summaries.status_json(view))
    else:
        summaries.print_status(view)
    summaries.print_notes(view)


@click.command()
@options.run
@options.as_json
def show(words: tuple[str, ...], as_json: bool) -> None:
    """Show a run's parameters, attempts, command and folder. RUN is any unique start of its id.

    \b
    Example:
      sweep show c41f
    """
    from sweep_tool.cli.printing import emit, near, printable, shown, table
    from sweep_tool.status.overview import describe_run

    run = describe_run(*options.open_run(words))
    if as_json:
        emit(run)
        return
    click.echo(
        printable(
            f"{run['id']} of {', '.join(run['sweeps'])}: {run['state']}" + f" ({run['reason']})" * bool(run["reason"])
        )
    )
    for title, values in (("Parameters", run["params"]), ("Metrics", run["metrics"])):
        width = max(map(len, values), default=0)
        click.echo(f"\n{title}\n" * bool(values), nl=False)
        for name, value in values.items():
            click.echo(f"  {printable(name):{width}}  {shown(value) if title == 'Metrics' else printable(str(value))}")
    if run["attempts"]:
        click.echo()
        for attempt in run["attempts"]:
            attempt["started"] = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(attempt["started"]))
            attempt["commit"] = attempt["commit"] and attempt["commit"][:8]
        names = [name for name in run["attempts"][0] if any(attempt[name] for attempt in run["attempts"])]
        table(names, [[attempt[name] for name in names] for attempt in run["attempts"]], keep_last=1)
        folder = near(Path(run["folder"]))
        click.echo(f"\nCommand  {printable(run['command'] or '')}\nFolder   {folder}")
        click.echo(f"By hand  {folder}/attempt-{len(run['attempts'])}/command.sh")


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
    from sweep_tool.status.logs import read_output

    store, run_id = options.open_run(words)
    last = None
    for path, chunk in read_output(store, run_id, attempt, follow):
        if path != last:
            click.echo(f"==> {near(path)} <==", err=True)
            last = path
        sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()
