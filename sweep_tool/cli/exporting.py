"""The commands results, report, sync and export."""

import socket
from functools import partial
from pathlib import Path

import click

from sweep_tool.cli import options
from sweep_tool.errors import SweepError


@click.command()
@options.sweep_file()
@options.everything
@options.as_json
@click.option("--output", "-o", type=options.PATH, help="Write the rows to a .csv, .parquet, .json or .tex file.")
@click.option("--curves", is_flag=True, help="A row for each step, not only the last.")
@click.option("--mean", is_flag=True, help="Average done runs over their seeds.")
@click.option(
    "--best", metavar="COLS", is_flag=False, flag_value="", help="The best done run for each value of these, or of all."
)
@click.option("--sort", metavar="COLS", help="Sort by these; --sort=-lr goes from high to low.")
@click.option("--columns", metavar="COLS", help="Only these, as in model,lr,val_loss.")
def results(
    file: Path,
    overrides: tuple[str, ...],
    where: str | None,
    everything: bool,
    as_json: bool,
    output: Path | None,
    curves: bool,
    mean: bool,
    best: str | None,
    sort: str | None,
    columns: str | None,
) -> None:
    """Show or export a row for each point.

    \b
    Example:
      sweep results sweeps/quant_scaling.yaml --best model,bits --sort val_loss
      sweep results sweeps/quant_scaling.yaml -o results.parquet
    """
    from sweep_tool.cli import printing, summaries
    from sweep_tool.status.columns import Table, result_table
    from sweep_tool.status.opening import open_results

    if curves and (mean or best is not None):
        raise click.UsageError("--mean and --best are for final results, not --curves")
    view = open_results(options.query(file, overrides, where, everything=everything))
    if output or curves or mean or best is not None or sort or columns:  # these need pandas, which is slow to load
        from sweep_tool.frames.export import export
        from sweep_tool.frames.results import curves_frame, records_of, results_frame, shaped

        frame = curves_frame(view) if curves else results_frame(view)
        frame = shaped(frame, view, mean=mean, best=best, sort=sort, columns=columns)
        if output:
            export(frame, output)
            printing.wrote(output, as_json=as_json, what=printing.plural(len(frame), "row"))
            summaries.print_notes(view)
            return
        table = Table(records_of(frame), list(frame.columns))
    else:
        table = result_table(view)
    if as_json:
        printing.emit({"rows": table.rows})
    elif columns:
        summaries.print_columns(table)
    elif curves:
        summaries.print_curves(view, table)
    else:
        summaries.print_results(view, table)
    summaries.print_notes(view)


@click.command()
@options.sweep_file()
@options.everything
@options.as_json
@click.option("--output", "-o", type=options.PATH, default="report.html", show_default=True)
@click.option("--serve", is_flag=True, help="Serve the page live on this machine's loopback, until Ctrl-C.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="For --serve. Default: any free one.")
def report(
    file: Path,
    overrides: tuple[str, ...],
    where: str | None,
    everything: bool,
    as_json: bool,
    output: Path,
    serve: bool,
    port: int | None,
) -> None:
    """Write one HTML page, which opens offline: progress, curves, the law, failures and every run.

    \b
    Example:
      sweep report sweeps/quant_scaling.yaml -o report.html
      sweep report sweeps/quant_scaling.yaml --serve
    """
    from sweep_tool.cli import printing, summaries
    from sweep_tool.show.page import write_page
    from sweep_tool.status.opening import Others, Query, open_results

    query = Query(file, overrides, where, Others.ALL if everything else Others.UNDER_WAY)
    if serve:
        from sweep_tool.show import server

        server.serve(query, port or 0, partial(_print_address, as_json=as_json))
        return
    if port is not None:
        raise click.UsageError("--port needs --serve")
    view = open_results(query)
    write_page(view, output, where)
    printing.wrote(output, as_json=as_json, what=f"{output.stat().st_size / 1e6:.1f} MB")
    summaries.print_notes(view)


def _print_address(port: int, address: str, *, as_json: bool) -> None:
    from sweep_tool.cli.printing import emit

    tunnel = f"ssh -N -L {port}:127.0.0.1:{port} {socket.gethostname()}"
    if as_json:
        emit({"url": address, "ssh": tunnel})
    else:
        click.echo(f"Open {address}\nFrom another machine, first run: {tunnel}")
        click.echo("Whoever has that address can read the report. Ctrl-C stops serving it.")


@click.command()
@options.sweep_file()
@options.everything
@options.as_json
@click.option(
    "--project", help="Default: the sweep file's wandb section, $WANDB_PROJECT, or the project folder's name."
)
@click.option("--entity", help="The W&B team.")
@click.option("--offline", is_flag=True, help="Write W&B's files for a later `wandb sync`.")
def sync(
    file: Path,
    overrides: tuple[str, ...],
    where: str | None,
    everything: bool,
    as_json: bool,
    project: str | None,
    entity: str | None,
    offline: bool,
) -> None:
    """Mirror the runs in Weights & Biases. Repeating it adds only what is new.

    \b
    Example:
      sweep sync sweeps/quant_scaling.yaml --project scaling
    """
    from sweep_tool.cli import printing
    from sweep_tool.show.mirror import WandbMirror
    from sweep_tool.status.opening import open_results

    view = open_results(options.query(file, overrides, where, everything=everything))
    mirror = WandbMirror(view, project, entity, offline=offline)
    sent = []
    for row, count in mirror.sync():
        sent.append({"id": row.id, "rows": count})
        click.echo(f"{row.id[:8]} {row.status.state}: {printing.plural(count, 'new row')}", err=as_json)
    click.echo(f"Synced {printing.plural(len(sent), 'run')} to the project {mirror.project}", err=as_json)
    if mirror.offline and sent:
        click.echo(f"To upload them: wandb sync {printing.near(mirror.offline_folder)}/offline-run-*", err=as_json)
    printing.notes(mirror.notes)
    if mirror.refusals:
        raise SweepError(*mirror.refusals)
    if as_json:
        printing.emit({"runs": sent})


@click.command()
@options.run
@options.as_json
@click.option("--output", "-o", type=click.Path(path_type=Path), required=True, metavar="DIR", help="A new folder.")
@click.option("--tokenizer", metavar="NAME", help="Default: the one that `sweep data prepare` used.")
def export(words: tuple[str, ...], as_json: bool, output: Path, tokenizer: str | None) -> None:
    """Write a built-in Llama as a folder that transformers loads. RUN is any unique start of its id.

    \b
    Example:
      sweep export c41f -o my-llama
    """
    from sweep_tool.cli.printing import emit
    from sweep_tool.launching.exporting import export_run

    named = options.find_named_run(words)
    export_run(named, output, tokenizer)
    if as_json:
        emit({"id": named.id, "path": str(output)})
    else:
        click.echo(f"Wrote {output}. Load it with transformers' AutoModelForCausalLM and AutoTokenizer.")
