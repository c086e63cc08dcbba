"""Printing a fit, its comparison and its answers."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click

from sweep_tool.cli import printing
from sweep_tool.laws.answers import wording
from sweep_tool.laws.answers.comparison import naming_columns
from sweep_tool.laws.answers.panels import Comparison
from sweep_tool.laws.answers.scores import Score, is_score_column, scores_in
from sweep_tool.laws.answers.wording import of_recipe, readable
from sweep_tool.laws.result import Fit
from sweep_tool.laws.table.compute import ARGUMENT_OF_ROLE

_Printed = Sequence[Mapping[str, Any]]
_MOSTLY = 0.5
_NOT_IN_TABLES = (
    "prior_share",
    "behind",
    "behind_low",
    "behind_high",
    *wording.FINDINGS,
)  # sentences say what these hold


def print_fit(fit: Fit) -> None:
    click.echo("\n".join(map(printing.printable, str(fit).split("\n"))))
    if fit.comparison:
        _print_comparison(fit.comparison)


def print_answers(fit: Fit, answers: Iterable[_Printed]) -> None:
    """Print each kind of answer, with an empty line after it."""
    for whole_rows in answers:
        rows = [{name: value for name, value in row.items() if not is_score_column(name)} for row in whole_rows]
        if _is_recipe(rows[0]):
            _print_allocations(rows)
        else:
            _print_rows(rows)
        _print_scores([scores_in(row, fit.scores) for row in whole_rows], rows)
        if resting := sum((row.get("prior_share") or 0) > _MOSTLY for row in rows):
            subject = "this answer rests" if len(rows) == 1 else f"{resting} of these {len(rows)} answers rest"
            click.echo(f"warning: {subject} more on the prior than on the runs; add runs that are more like it")
        click.echo()


def print_differences(rows: _Printed) -> None:
    """Print the rows of `Fit.difference`."""
    named = naming_columns(rows[0])
    sizes = [name for name in ARGUMENT_OF_ROLE.values() if name in rows[0]][:2]
    cells = [
        [
            *(readable(row[name]) for name in (*named, *sizes)),
            *(f"{row[name]:+.2%}" for name in ("difference", "low", "high")),
            row["verdict"],
            row["multiplier"] and f"{row['multiplier']:.2f}×",
            row["crossing"] and f"{row['crossing']:.1g}",
        ]
        for row in rows
    ]
    printing.table([*named, *sizes, "difference", "low", "high", "verdict", "worth in compute", "crossing"], cells)
    click.echo()


def _print_scores(by_row: list[list[Score]], rows: _Printed) -> None:
    if by_row[0]:
        click.echo()
        cells = [[scores[0].task, *map(str, scores)] for scores in zip(*by_row, strict=True)]
        printing.table(["task", *(f"score at loss {row['loss']:.4g}" for row in rows)], cells)


def _print_comparison(comparison: Comparison) -> None:
    reference = printing.printable(comparison["reference"])
    views: dict[str, _Printed] = {
        f"Loss minus that of {reference}, where both finished:": comparison["paired"],
        f"How many times the tokens {reference} needs to match each arm:": comparison["by_size"],
        f"How many times the compute {reference} needs, each at its best N and D:": comparison["by_compute"],
    }
    for title, rows in views.items():
        if rows:
            click.echo(f"\n{title}")
            _print_rows([{name: _rounded(value) for name, value in row.items()} for row in rows])


def _rounded(value: Any) -> Any:
    return float(f"{value:.3g}") if isinstance(value, float) else value


def _print_rows(rows: _Printed) -> None:
    names = [name for name in dict.fromkeys(name for row in rows for name in row) if name not in _NOT_IN_TABLES]
    printing.table(names, [[printing.estimate(name, row.get(name)) for name in names] for row in rows])


def _is_recipe(row: Mapping[str, Any]) -> bool:
    return "regret" in row or "n_params_low" in row or "tokens_low" in row


def _print_allocations(rows: _Printed) -> None:
    """Print each budget as a block, because a recipe with its ranges is too wide for a row."""
    for number, row in enumerate(rows):
        known = {name: value for name, value in row.items() if value is not None}
        chosen = [name for name in known if f"{name}_low" in row]
        others = {"loss", "low", "high", "prior_share", "regret", "risk", "notes", *wording.FINDINGS, *chosen}
        others |= {f"{name}_{end}" for name in chosen for end in ("low", "high")}
        if number:
            click.echo()
        others |= {"budget", "days", "gpu_kind", *(["gpus"] if "days" in row else [])}
        others |= {"flops"} if row["budget"].startswith("flops") else set()
        given = [row["budget"], *(f"{name} {readable(value)}" for name, value in known.items() if name not in others)]
        click.echo(printing.printable(", ".join(filter(None, given)) or "the best recipe"))
        loss = {f"loss_{end}": known[end] for end in ("low", "high") if "loss" in known}
        for line in of_recipe(known | loss):
            click.echo(printing.printable(f"  {line}"))
