"""The commands init, metrics, data and schema."""

from pathlib import Path

import click

from sweep_tool.cli import options
from sweep_tool.errors import SweepError


class _Init(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """`init job.sh` reads that script, but `init -- job.sh` makes it the trainer."""
        ctx.meta["has_dashes"] = "--" in args
        return super().parse_args(ctx, args)


@click.command(cls=_Init)
@click.option("--output", "-o", type=options.PATH, help="The sweep file to write. Default: sweeps/SCRIPT.yaml.")
@click.option("--try", "tries", is_flag=True, help="Then run it briefly, stop it, and see whether it resumes.")
@click.option("--seconds", default=300, show_default=True, type=click.IntRange(1), help="For each start of --try.")
@click.argument("words", nargs=-1, metavar="[JOB_SCRIPT | -- COMMAND]")
@click.pass_context
def init(ctx: click.Context, words: tuple[str, ...], output: Path | None, tries: bool, seconds: int) -> None:
    """Write a starter project here, or a sweep file for what you run today. Existing files are kept.

    \b
    Example:
      sweep init
      sweep init job.sbatch
      sweep init --try -- torchrun --nproc_per_node 8 train.py --lr 3e-4 --bf16
      sweep init --try sweeps/train.yaml
    """
    from sweep_tool.adopt.starter import starter_files
    from sweep_tool.cli.printing import again
    from sweep_tool.spec.project import is_sweep_file

    if tries and not words:
        raise SweepError("--try needs a command, a job script or a sweep file")
    if not words:
        for target, text in starter_files().items():
            _write_new(target, text)
        click.echo("\nNext: sweep launch sweeps/quant_scaling.yaml")
        return
    script = Path(words[0]) if len(words) == 1 and not ctx.meta["has_dashes"] and not words[0].endswith(".py") else None
    if script and is_sweep_file(script) and not tries:
        raise SweepError(f"{script} is no job script; to try out a sweep file, add --try")
    file = script if script and is_sweep_file(script) else _write_sweep_file(words, script, output)
    if tries and not _try_out(file, seconds):
        click.echo(f"\nAfter an edit: {again('init', file, [], '--try')}")
        ctx.exit(1)
    click.echo(f"\nNext: list the values to try under grid, then: {again('plan', file, [], '--commands')}")


def _write_sweep_file(words: tuple[str, ...], script: Path | None, output: Path | None) -> Path:
    from sweep_tool.adopt.draft import Draft
    from sweep_tool.adopt.from_command import sweep_from
    from sweep_tool.adopt.from_script import sweep_from_script
    from sweep_tool.adopt.starter import SITE, starter_files
    from sweep_tool.cli.printing import notes
    from sweep_tool.spec.project import find_root

    draft = sweep_from_script(script) if script else sweep_from(list(words), Draft())
    name = script.stem if script else next((Path(w).stem for w in words if w.endswith((".py", ".sh"))), "train")
    output = output or Path("sweeps", f"{name}.yaml")
    if output.exists():
        raise SweepError(f"{output} exists; choose another name with -o")
    _write_new(output, draft.text())
    if find_root(output.parent) != Path.cwd().resolve():  # conf/ makes this folder the root, where the command works
        _write_new(SITE, starter_files()[SITE])
    notes(draft.all_notes())
    return output


def _try_out(file: Path, seconds: int) -> bool:
    from sweep_tool.adopt.trial import try_out
    from sweep_tool.cli.printing import printable, shown

    findings = try_out(file, seconds, click.echo)
    if findings.metrics:
        values = ", ".join(f"{name} {shown(value)}" for name, value in findings.metrics.items())
        click.echo(f"It reports: {printable(values)}")
    for line in findings.lines:
        click.echo(printable(line))
    return findings.is_ready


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
