"""status, logs and results."""

import sys
from pathlib import Path

import click

from sweep_tool.cli import options


@click.command()
@options.sweep_file()
@options.everything
@options.as_json
def status(file: Path, overrides: tuple[str, ...], where: str | None, everything: bool, as_json: bool) -> None:
    """Show the state of each run, and why.

    \b
    Example:
      sweep status sweeps/quant_scaling.yaml --where 'state == "failed"'
    """
    from sweep_tool.cli import printing, summaries
    from sweep_tool.execution.view import open_view

    view = open_view(file, overrides, where, everything, live=True)
    if as_json:
        printing.emit(summaries.status_json(view))
    else:
        summaries.print_status(view)
    summaries.print_notes(view)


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
    from sweep_tool.execution.logs import read_output

    store, run_id = options.open_run(words)
    last = None
    for path, chunk in read_output(store, run_id, attempt, follow):
        if path != last:
            click.echo(f"==> {near(path)} <==", err=True)
            last = path
        sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()


@click.command()
@options.sweep_file()
@options.everything
@options.as_json
@click.option("--output", "-o", type=options.PATH, help="Write every column to a .csv, .parquet or .json file.")
@click.option("--curves", is_flag=True, help="A row for each step, not only the last.")
def results(
    file: Path,
    overrides: tuple[str, ...],
    where: str | None,
    everything: bool,
    as_json: bool,
    output: Path | None,
    curves: bool,
) -> None:
    """Show or export a row for each point.

    \b
    Example:
      sweep results sweeps/quant_scaling.yaml -o results.parquet
    """
    from sweep_tool.cli import printing, summaries
    from sweep_tool.execution.columns import result_rows
    from sweep_tool.execution.view import open_view

    view = open_view(file, overrides, where, everything)
    if output or curves:
        from sweep_tool.frames.export import export
        from sweep_tool.frames.results import curves_frame, results_frame

        frame = curves_frame(view) if curves else results_frame(view)
        if output:
            export(frame, output)
            click.echo(f"Wrote {printing.plural(len(frame), 'row')} to {output}", err=as_json)
        elif as_json:
            printing.emit({"rows": frame.to_dict("records")})
        else:
            printing.table(list(frame.columns), frame.astype(object).where(frame.notna(), None).values.tolist())
    elif as_json:
        printing.emit({"rows": result_rows(view)[0]})
    else:
        summaries.print_results(view)
    summaries.print_notes(view)
