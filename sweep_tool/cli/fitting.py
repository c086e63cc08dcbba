"""The command fit."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sweep_tool.cli import options
from sweep_tool.errors import SweepError
from sweep_tool.laws.catalogue import NAMES

if TYPE_CHECKING:
    from sweep_tool.laws.result import Fit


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
@click.option("--loss", metavar="COL", help="The column of losses.")
@click.option("--by", metavar="COL", help="The column of precisions. Default: bits.")
@click.option("--reference", metavar="VALUE", help="The precision whose efficiency is 1. Default: the highest.")
@click.option("--lr", metavar="COL", help="The column of learning rates.")
@click.option("--batch", metavar="COL", help="The column of batch sizes.")
@click.option("--run", metavar="COL", help="The column that names the run, where rows are checkpoints.")
@click.option("--objective", type=click.Choice(["huber", "log-squares", "squares"]), help="Default: huber.")
@click.option("--delta", type=float, help="Huber's threshold. Default: 1e-3.")
@click.option("--predict", multiple=True, metavar="N=1B,D=20B", help="Predict here; add bits=4 for a precision.")
@click.option("--flops", multiple=True, metavar="C", help="Show the best N and D for this compute.")
@click.option("--memory", metavar="BYTES", help="Show the best bit width for weights of this size, as in 16G.")
@click.option("--plot", type=options.PATH, help="Draw the fit in a .png, .pdf or .svg file.")
@click.option("--output", "-o", type=options.PATH, help="Save the fit as JSON; give that file as FILE to ask it more.")
def fit(
    file: Path,
    overrides: tuple[str, ...],
    where: str | None,
    everything: bool,
    as_json: bool,
    params: tuple[str, ...],
    predict: tuple[str, ...],
    flops: tuple[str, ...],
    memory: str | None,
    plot: Path | None,
    output: Path | None,
    **given: Any,
) -> None:
    """Fit a scaling law to a sweep's finished runs, or to any table.

    \b
    Example:
      sweep fit sweeps/quant_scaling.yaml --plot law.pdf --predict N=1M,D=2M,bits=4
      sweep fit runs.csv --law auto --flops 1e21
    """
    from sweep_tool.cli import printing, summaries
    from sweep_tool.frames.fitting import fit_file
    from sweep_tool.laws.fitting import Options

    if output and (output.suffix.lower() != ".json" or output.resolve() == file.resolve()):
        raise SweepError(f"{output}: a fit is saved under a name of its own that ends in .json")
    ranges = {name: _range(value) for name, value in map(_pair, params)}
    query = options.query(file, overrides, where, everything=everything)
    result = fit_file(query, Options(params=ranges or None, **given), on_opening=summaries.print_notes)
    answers = _answers(result, predict, flops, memory)
    if plot:
        from sweep_tool.report.figures import draw

        draw(result, plot)
    if output:
        result.save(output)
    if as_json:
        printing.emit({name: value for name, value in vars(result).items() if not name.startswith("_")} | answers)
        return
    click.echo("\n".join(map(printing.printable, str(result).split("\n"))))
    for rows in answers.values():
        click.echo()
        names = list(dict.fromkeys(name for row in rows for name in row))
        printing.table(names, [[printing.estimate(name, row.get(name)) for name in names] for row in rows])
    for path in filter(None, (plot, output)):
        click.echo(f"Wrote {path}")


def _answers(
    result: "Fit", predict: tuple[str, ...], flops: tuple[str, ...], memory: str | None
) -> dict[str, list[dict[str, Any]]]:
    """Put the user's questions to a fit. Return the rows of each kind of answer, under its name in the JSON."""
    answers: dict[str, list[dict[str, Any]]] = {}
    for question in predict:
        at = dict(map(_pair, question.split(",")))
        answers.setdefault("predictions", []).extend(result.predict(**at).to_dict("records"))
    if flops:
        answers["allocations"] = result.allocate(flops).to_dict("records")
    if memory:
        answers["best_bits"] = result.best_bits(memory).to_dict("records")
    return answers


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise SweepError(f"'{text}' should be written NAME=VALUE")
    return name.strip(), value.strip()


def _range(text: str) -> Any:
    from sweep_tool.laws.numbers import parse_one

    return [parse_one(end, "--param") for end in text.split(":")] if ":" in text else text
