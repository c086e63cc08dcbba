"""The command fit."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sweep_tool.cli import options
from sweep_tool.errors import SweepError
from sweep_tool.laws.catalogue import NAMES

if TYPE_CHECKING:
    from sweep_tool.frames.questions import Rows
    from sweep_tool.laws.result import Fit

_SWEEP_FILES = (".yaml", ".yml")


@click.command()
@options.sweep_file()
@options.everything
@options.as_json
@click.option(
    "--law",
    metavar="NAME",
    help=f"{', '.join(NAMES)}, or a formula. Default: auto.",
)
@click.option("--param", "params", multiple=True, metavar="NAME=LOW:HIGH", help="A formula's parameter, or NAME=VALUE.")
@click.option("--role", "roles", multiple=True, metavar="COL=ROLE", help="What a column means, as in eta=lr.")
@click.option("--n", metavar="COL", help="The column of model sizes.")
@click.option("--d", metavar="COL", help="The column of tokens.")
@click.option("--c", metavar="COL", help="The column of FLOPs.")
@click.option("--loss", metavar="EXPR", help="The column of losses, or an expression over columns.")
@click.option("--by", metavar="COLS", help="The column of precisions, or several; or that of a long table's tasks.")
@click.option("--compare", metavar="COLS", help="Compare the arms that these columns name.")
@click.option("--variables", multiple=True, metavar="COLS", help="Columns that the law describes beside N and D.")
@click.option("--mixture", multiple=True, metavar="COLS", help="Columns that are shares of one whole, as in 'w_*'.")
@click.option("--score", multiple=True, metavar="COLS", help="Benchmark scores to predict, as in 'eval/*/acc'.")
@click.option("--chance", type=float, metavar="X", help="What guessing scores, as in 0.25. Default: it is fitted.")
@click.option("--cost", metavar="EXPR", help="A run's FLOPs, over N, D and the variables. Default: 6*N*D.")
@click.option("--weight-bytes", metavar="EXPR", help="The memory of its weights. Default: N*bits/8.")
@click.option(
    "--reference",
    metavar="VALUE",
    help="The baseline. Default: the most bits, or the first arm.",
)
@click.option("--lr", metavar="COL", help="The column of learning rates.")
@click.option("--batch", metavar="COL", help="The column of batch sizes.")
@click.option("--run", metavar="COL", help="The column that names the run, where rows are checkpoints.")
@click.option("--objective", type=click.Choice(["huber", "log-squares", "squares"]), help="Default: huber.")
@click.option("--delta", type=float, help="Huber's threshold. Default: 0.006, or 1e-3 for a classical law.")
@click.option("--predict", multiple=True, metavar="N=1B,D=20B", help="Predict here; add bits=4 or optimizer=muon.")
@click.option("--flops", multiple=True, metavar="C", help="The best recipe for this compute.")
@click.option("--gpu-hours", multiple=True, metavar="H", help="The same, at each candidate's own speed.")
@click.option("--days", multiple=True, metavar="DAYS", help="The same, for so long on --gpus.")
@click.option("--gpus", metavar="COUNT", help="How many GPUs the run has.")
@click.option("--reach", metavar="LOSS", help="The cheapest recipe that reaches this loss.")
@click.option("--price", type=float, metavar="MONEY", help="What one GPU-hour costs.")
@click.option("--gpu-flops", metavar="F", help="Force one speed: the FLOPs that one GPU really does in a second.")
@click.option("--memory", metavar="BYTES", help="The weights must fit in this, as in 16G. Also ranks the bit widths.")
@click.option("--serve-tokens", metavar="T", help="The compute must also cover serving this many tokens.")
@click.option("--given", multiple=True, metavar="K=V", help="Fix a size or a variable of the recipe.")
@click.option("--ignore-target", is_flag=True, help="Do not keep the target's limits and settings at another budget.")
@click.option("--plot", type=options.PATH, help="Draw the fit in a .png, .pdf or .svg file.")
@click.option(
    "--output", "-o", type=options.PATH, help="Save the fit as .json or as .tex tables, or its recipe as a .yaml sweep."
)
def fit(
    file: Path,
    overrides: tuple[str, ...],
    where: str | None,
    everything: bool,
    as_json: bool,
    params: tuple[str, ...],
    roles: tuple[str, ...],
    predict: tuple[str, ...],
    flops: tuple[str, ...],
    gpu_hours: tuple[str, ...],
    days: tuple[str, ...],
    gpus: str | None,
    reach: str | None,
    gpu_flops: str | None,
    memory: str | None,
    serve_tokens: str | None,
    given: tuple[str, ...],
    ignore_target: bool,
    variables: tuple[str, ...],
    mixture: tuple[str, ...],
    score: tuple[str, ...],
    plot: Path | None,
    output: Path | None,
    **others: Any,
) -> None:
    """Fit a scaling law to a sweep's finished runs, or to any table. More files may follow the first.

    \b
    Example:
      sweep fit sweeps/quant_scaling.yaml --plot law.pdf --predict N=1M,D=2M,bits=4
      sweep fit new.yaml old.csv --flops 1e21
      sweep fit runs.csv --compare optimizer --reference adamw
      sweep fit runs.csv --variables lr,batch_size,bits --flops 1e23 --memory 40G
      sweep fit runs.csv --score 'eval/*/acc' --predict N=7B,D=2T
    """
    from sweep_tool.cli import printing, summaries
    from sweep_tool.cli.laws import print_answers, print_differences, print_fit
    from sweep_tool.cli.summaries import prediction_json, prediction_text
    from sweep_tool.frames.fitting import fit_sources, sweep_options
    from sweep_tool.frames.questions import Questions, pair
    from sweep_tool.laws.options import Options, parse_roles
    from sweep_tool.laws.result import public_fields, with_verdict
    from sweep_tool.status.view import View

    files = [file, *(Path(word) for word in overrides if _is_file(word))]
    settings = tuple(word for word in overrides if not _is_file(word))
    if output and (
        output.suffix.lower() not in (".json", ".tex", *_SWEEP_FILES) or output.resolve() in map(Path.resolve, files)
    ):
        raise SweepError(f"{output}: a fit is saved under a name of its own that ends in .json, .tex or .yaml")
    questions = Questions(
        predict=predict,
        flops=flops,
        gpu_hours=gpu_hours,
        days=days,
        gpus=gpus,
        reach=reach,
        gpu_flops=gpu_flops,
        memory=memory,
        serve_tokens=serve_tokens,
        given=given,
    )
    ranges = {name: _range(value) for name, value in map(pair, params)}
    queries = [options.query(each, settings, None, everything=everything) for each in files]
    views: list[View] = []

    def opened(view: View) -> None:
        views.append(view)
        summaries.print_notes(view)

    lists = {"variables": variables, "mixture": mixture, "score": score}
    joined: dict[str, Any] = {name: ",".join(words) or None for name, words in lists.items()}
    asked = Options(params=ranges or None, roles=parse_roles(dict(map(pair, roles))), **joined, **others)
    result = fit_sources(queries, where, asked, on_opening=opened)
    is_own_fit = len(queries) == 1 and views and asked == Options() and not where
    prediction = views[0].prediction if is_own_fit else None
    if views and (target := views[0].sweep.spec.target) and not ignore_target:
        questions, likeness = questions.like_the_target(target.at, result)
        if likeness:
            printing.notes([f"this {likeness}; --given fixes a value, and --ignore-target leaves all open"])

    wants_sweep_file = output is not None and output.suffix.lower() in _SWEEP_FILES
    if output and wants_sweep_file:
        from sweep_tool.target.recipe_file import write_recipe_file

        if len(queries) > 1 or not views:
            raise SweepError(f"{output}: a sweep file is written from one sweep; name other runs under target.known")
        own_options = sweep_options(views[0], asked, views[0].roles.by_name)
        printing.notes(write_recipe_file(output, views[0].plan, result, own_options, questions.as_target()))
        questions = questions.about(result)
    replies = questions.put_to(result)
    answers = replies.rows
    if replies.differences:
        result = with_verdict(result, replies.differences[0], "the run in question")
    differences = [
        row for rows in replies.differences or (prediction.differences() if prediction else []) for row in rows
    ]
    targets = [each.as_json() for each in prediction.forecasts() if not each.is_confirmation] if prediction else []
    _write(result, answers, targets, plot=plot, output=None if wants_sweep_file else output)
    if as_json:
        printing.emit(
            public_fields(result)
            | answers
            | prediction_json(prediction)
            | ({"differences": differences} if differences else {})
        )
        return
    if differences:
        print_differences(differences)
    print_answers(result, replies.to_print())
    for verdict in replies.verdicts:
        click.echo(printing.printable(f"Best bits  {verdict}") + "\n")
    if prediction:
        click.echo(prediction_text(prediction, has_verdict=False) + "\n")
    print_fit(result)
    for path in filter(None, (plot, output)):
        click.echo(f"Wrote {path}")


def _is_file(word: str) -> bool:
    """Tell another source from an override, which has an `=` or starts with `~`."""
    return os.path.isfile(word) or not ("=" in word or word.startswith("~"))


def _write(
    result: "Fit", answers: dict[str, "Rows"], targets: "Rows", *, plot: Path | None, output: Path | None
) -> None:
    import pandas as pd

    if plot:
        from sweep_tool.show.figures import as_mark, draw

        marked = [*answers.get("predictions", []), *answers.get("allocations", [])]
        draw(result, plot, pd.DataFrame([*marked, *map(as_mark, targets)]))
    if output and output.suffix.lower() == ".tex":
        from sweep_tool.show import paper

        paper.write(result, output, answers.values())
    elif output:
        result.save(output)


def _range(text: str) -> Any:
    from sweep_tool.laws.table.numbers import parse_one

    return [parse_one(end, "--param") for end in text.split(":")] if ":" in text else text
