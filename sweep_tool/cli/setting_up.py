"""The commands init, metrics, data and schema."""

from pathlib import Path

import click

from sweep_tool.cli import options
from sweep_tool.errors import SweepError


@click.command()
@click.option("--output", "-o", type=options.PATH, help="The sweep file to write. Default: sweeps/SCRIPT.yaml.")
@click.argument("command", nargs=-1, metavar="[-- COMMAND]")
def init(command: tuple[str, ...], output: Path | None) -> None:
    """Write a starter project here, or a sweep file for the command that you run today. Existing files are kept.

    \b
    Example:
      sweep init
      sweep init -- torchrun --nproc_per_node 8 train.py --lr 3e-4 --bf16
    """
    from sweep_tool.adopt.from_command import sweep_from
    from sweep_tool.adopt.starter import SITE, starter_files
    from sweep_tool.cli.printing import again, notes
    from sweep_tool.spec.project import find_root

    files = starter_files()
    if not command:
        for target, text in files.items():
            _write_new(target, text)
        click.echo("\nNext: sweep launch sweeps/quant_scaling.yaml")
        return
    text, changes = sweep_from(list(command))
    script = next((Path(word).stem for word in command if word.endswith((".py", ".sh"))), "train")
    output = output or Path("sweeps", f"{script}.yaml")
    if output.exists():
        raise SweepError(f"{output} exists; choose another name with -o")
    _write_new(output, text)
    if find_root(output.parent) != Path.cwd().resolve():  # conf/ makes this folder the root, where the command works
        _write_new(SITE, files[SITE])
    notes(changes)
    click.echo(f"\nNext: list the values to try under grid, then: {again('plan', output, [], '--commands')}")


def _write_new(path: Path, text: str) -> None:
    existed = path.exists()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not existed:
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise SweepError(f"cannot write {path}: {error.strerror}") from None
    click.echo(f"kept  {path}" if existed else f"wrote {path}")


@click.command()
@click.argument("file", type=options.PATH)
@click.argument("words", nargs=-1, metavar="[LOG] [OVERRIDES]")
@click.option(
    "--reread", is_flag=True, help="Apply the patterns to the logs of runs that have ended, and keep the result."
)
@options.as_json
def metrics(file: Path, words: tuple[str, ...], reread: bool, as_json: bool) -> None:
    """Try a trainer's metric patterns on a log, a CSV file or a folder of TensorBoard events.

    \b
    Example:
      sweep metrics sweeps/megatron.yaml old_job.log
      sweep metrics sweeps/megatron.yaml --reread
    """
    from sweep_tool.choose.registry import make_plan
    from sweep_tool.cli import printing, summaries
    from sweep_tool.launching.rereading import read_again
    from sweep_tool.run.metrics.capture import try_on
    from sweep_tool.run.metrics.output import notes_on_unreadable
    from sweep_tool.status.opening import Query, open_planned

    if reread:
        view, changed = read_again(open_planned(Query(file, words)))
        click.echo(f"Changed {printing.plural(changed, 'record')}. Now: {summaries.counts(view.rows)}.", err=as_json)
        if as_json:
            printing.emit(summaries.status_json(view))
        return
    if not words:
        raise SweepError("name a log to read, or pass --reread")
    log, *overrides = words
    run = make_plan(file, overrides).points[0].run
    caught = try_on(run.trainer, Path(log))
    if as_json:
        printing.emit(vars(caught))
        return
    names = list(dict.fromkeys(name for row in caught.rows for name in row))
    ends = caught.rows if len(caught.rows) <= 20 else [*caught.rows[:10], {}, *caught.rows[-10:]]
    if names:
        printing.table(names, [[row.get(name) for name in names] for row in ends])
    click.echo(f"\n{printing.plural(len(caught.rows), 'row')} caught")
    for pattern, count in caught.matches.items():
        click.echo(f"{printing.plural(count, 'line'):>12}  {printing.printable(pattern)}")
    printing.notes(notes_on_unreadable(pair for row in caught.rows for pair in row.items()), "warning")
    if log.lower().endswith(".csv") and not run.trainer.metrics.csv:
        printing.notes(["runs read such a file only if it is named under trainer.metrics, as in csv: ${run.dir}/*.csv"])
    if run.metric and run.metric not in names:
        printing.notes([f"the sweep's metric, {run.metric}, was not caught"], "warning")


@click.group()
def data() -> None:
    """Token files for the built-in trainers.

    \b
    Example:
      sweep data prepare corpus/*.jsonl -o data/corpus
    """


@data.command()
@click.argument("sources", nargs=-1, required=True)
@click.option(
    "--output", "-o", required=True, type=click.Path(path_type=Path), help="A new folder for train.bin and val.bin."
)
@click.option(
    "--tokenizer", default="openai-community/gpt2", show_default=True, help="A Hugging Face name, or a folder."
)
@click.option("--field", default="text", show_default=True, help="The field that holds the text.")
@click.option("--config", help="For a Hugging Face dataset: its configuration, such as en.")
@click.option("--split", default="train", show_default=True, help="For a Hugging Face dataset: the split to read.")
@click.option(
    "--val-share", default=0.005, show_default=True, type=click.FloatRange(0, 0.5, min_open=True), help="Held out."
)
@click.option("--max-tokens", metavar="N", help="Stop after about so many, as in 10B.")
def prepare(sources: tuple[str, ...], output: Path, max_tokens: str | None, **settings: object) -> None:
    """Tokenize text, JSON Lines or Parquet files, or a Hugging Face dataset, on all cores.

    \b
    Example:
      sweep data prepare allenai/c4 --config en --max-tokens 10B -o data/c4
    """
    from rich.console import Console

    from sweep_tool.spec.language.values import parse_counts, parse_number
    from sweep_tool.trainers.prepare import Job, prepare_tokens

    most = max_tokens and (parse_number(max_tokens) or parse_counts(max_tokens))
    if isinstance(most, str):
        raise SweepError(f"--max-tokens: '{max_tokens}' is not a number")
    console = Console(stderr=True)
    next_line = 10.0  # the second at which a pipe gets its next line
    with console.status("Loading the tokenizer") as status:

        def show(tokens: int, seconds: float) -> None:
            nonlocal next_line
            line = f"{tokens:,} tokens, {tokens / seconds:,.0f} a second"
            status.update(line)
            if not console.is_terminal and seconds >= next_line:
                next_line = seconds + 10
                click.echo(line, err=True)

        counts = prepare_tokens(Job(sources, output, most, **settings), show)  # type: ignore[arg-type]
    click.echo(f"Wrote {counts['train']:,} training and {counts['val']:,} validation tokens to {output}")
    click.echo(f"To train on them, copy {output / 'data.yaml'} to conf/data/NAME.yaml and set data: NAME")


@click.command()
def schema() -> None:
    """Print the JSON Schema of sweep files, which gives editors completion.

    \b
    Example:
      sweep schema > sweeps/sweep.schema.json
    """
    from sweep_tool.adopt.starter import json_schema

    click.echo(json_schema(), nl=False)
