"""The command fit."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sweep_tool.cli import options
from sweep_tool.errors import SweepError
from sweep_tool.laws.catalogue import NAMES

if TYPE_CHECKING:
    from sweep_tool.laws.result import Fit

Answers = dict[str, list[dict[str, Any]]]  # the rows of each kind of answer, under its name in the JSON


@click.command()
@options.sweep_file()
@options.everything
@options.as_json
@click.option(
    "--law",
    metavar="NAME",
    help=f"{', '.join(NAMES)}, or a formula.",
)
@click.option("--param", "params", multiple=True, metavar="NAME=LOW:HIGH", help="A formula's parameter, or NAME=VALUE.")
@click.option("--n", metavar="COL", help="The column of model sizes.")
@click.option("--d", metavar="COL", help="The column of tokens.")
@click.option("--c", metavar="COL", help="The column of FLOPs.")
@click.option("--loss", metavar="EXPR", help="The column of losses, or an expression over columns.")
@click.option("--by", metavar="COLS", help="The column of precisions, or several. Default: bits.")
@click.option("--compare", metavar="COLS", help="Compare the recipes that these columns name.")
@click.option(
    "--reference",
    metavar="VALUE",
    help="The baseline. Default: the most bits, or the first recipe.",
)
@click.option("--lr", metavar="COL", help="The column of learning rates.")
@click.option("--batch", metavar="COL", help="The column of batch sizes.")
@click.option("--run", metavar="COL", help="The column that names the run, where rows are checkpoints.")
@click.option("--objective", type=click.Choice(["huber", "log-squares", "squares"]), help="Default: huber.")
@click.option("--delta", type=float, help="Huber's threshold. Default: 1e-3.")
@click.option("--predict", multiple=True, metavar="N=1B,D=20B", help="Predict here; add bits=4 or optimizer=muon.")
@click.option("--flops", multiple=True, metavar="C", help="The best size, tokens, rate and batch for this compute.")
@click.option("--gpu-hours", multiple=True, metavar="H", help="The same, at the speed of the largest runs.")
@click.option("--gpu-flops", metavar="F", help="For --gpu-hours: the FLOPs that one GPU really does in a second.")
@click.option("--memory", metavar="BYTES", help="Show the best bit width for weights of this size, as in 16G.")
@click.option("--plot", type=options.PATH, help="Draw the fit in a .png, .pdf or .svg file.")
@click.option("--output", "-o", type=options.PATH, help="Save the fit as .json, to ask it more, or as .tex tables.")
def fit(
    file: Path,
    overrides: tuple[str, ...],
    where: str | None,
    everything: bool,
    as_json: bool,
    params: tuple[str, ...],
    predict: tuple[str, ...],
    flops: tuple[str, ...],
    gpu_hours: tuple[str, ...],
    gpu_flops: str | None,
    memory: str | None,
    plot: Path | None,
    output: Path | None,
    **given: Any,
) -> None:
    """Fit a scaling law to a sweep's finished runs, or to any table. More files may follow the first.

    \b
    Example:
      sweep fit sweeps/quant_scaling.yaml --plot law.pdf --predict N=1M,D=2M,bits=4
      sweep fit new.yaml old.csv --law auto --flops 1e21
      sweep fit runs.csv --compare optimizer --reference adamw
    """
    from sweep_tool.cli import printing, summaries
    from sweep_tool.cli.laws import print_fit
    from sweep_tool.cli.predictions import prediction_json, print_prediction
    from sweep_tool.frames.fitting import fit_sources
    from sweep_tool.frames.results import records_of
    from sweep_tool.laws.fitting import Options
    from sweep_tool.status.view import View

    files = [file, *(Path(word) for word in overrides if _is_file(word))]
    settings = tuple(word for word in overrides if not _is_file(word))
    if output and (output.suffix.lower() not in (".json", ".tex") or output.resolve() in map(Path.resolve, files)):
        raise SweepError(f"{output}: a fit is saved under a name of its own that ends in .json or .tex")
    if gpu_flops and not gpu_hours:
        raise SweepError("--gpu-flops is for a budget in --gpu-hours")
    ranges = {name: _range(value) for name, value in map(_pair, params)}
    queries = [options.query(each, settings, None, everything=everything) for each in files]
    views: list[View] = []

    def opened(view: View) -> None:
        views.append(view)
        summaries.print_notes(view)

    asked = Options(params=ranges or None, **given)
    result = fit_sources(queries, where, asked, on_opening=opened)
    is_own_fit = len(queries) == 1 and views and asked == Options() and not where
    prediction = views[0].prediction if is_own_fit else None

    answers: Answers = {}
    if predict:
        answers["predictions"] = [row for text in predict for row in records_of(result.predict(**_question(text)))]
    if flops:
        answers["allocations"] = records_of(result.allocate(flops, each=True))
    if gpu_hours:
        found = result.allocate(gpu_hours=gpu_hours, gpu_flops=gpu_flops, each=True)
        answers.setdefault("allocations", []).extend(records_of(found))
    if memory:
        answers["best_bits"] = records_of(result.best_bits(memory))
    targets = [each.as_json() for each in prediction.forecasts if not each.is_confirmation] if prediction else []
    _write(result, answers, targets, plot=plot, output=output)
    if as_json:
        public = {name: value for name, value in vars(result).items() if not name.startswith("_")}
        printing.emit(public | answers | prediction_json(prediction))
        return
    print_fit(result, answers.values())
    print_prediction(prediction)
    for path in filter(None, (plot, output)):
        click.echo(f"Wrote {path}")


def _is_file(word: str) -> bool:
    """Tell another source from an override, which has an `=` or starts with `~`."""
    return os.path.isfile(word) or not ("=" in word or word.startswith("~"))


def _question(text: str) -> dict[str, Any]:
    """Split `N=1B,recipe=muon,4` at each comma that is followed by a name and an `=`."""
    return dict(map(_pair, re.split(r",(?=[^,=]*=)", text)))


def _write(
    result: "Fit", answers: Answers, targets: list[dict[str, Any]], *, plot: Path | None, output: Path | None
) -> None:
    import pandas as pd

    if plot:
        from sweep_tool.report.figures import draw

        marked = [*answers.get("predictions", []), *answers.get("allocations", [])]
        draw(result, plot, pd.DataFrame([*marked, *(each | {"loss": each["predicted"]} for each in targets)]))
    if output and output.suffix.lower() == ".tex":
        from sweep_tool.report import paper

        paper.write(result, output, answers.values())
    elif output:
        result.save(output)


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise SweepError(f"'{text}' should be written NAME=VALUE")
    return name.strip(), value.strip()


def _range(text: str) -> Any:
    from sweep_tool.laws.numbers import parse_one

    return [parse_one(end, "--param") for end in text.split(":")] if ":" in text else text
