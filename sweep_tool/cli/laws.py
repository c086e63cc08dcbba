"""Printing a fit, its comparison and its answers."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click

from sweep_tool.cli import printing
from sweep_tool.laws.comparison.views import Comparison
from sweep_tool.laws.result import Fit

Rows = Sequence[Mapping[str, Any]]

_MOSTLY = 0.5


def print_fit(fit: Fit, answers: Iterable[Rows] = ()) -> None:
    click.echo("\n".join(map(printing.printable, str(fit).split("\n"))))
    if fit.comparison:
        _print_comparison(fit.comparison)
    for rows in answers:
        click.echo()
        if "n_params_low" in rows[0]:
            _print_allocations(rows)
        else:
            _print_rows(rows)
        if resting := sum((row.get("prior_share") or 0) > _MOSTLY for row in rows):
            subject = "this answer rests" if len(rows) == 1 else f"{resting} of these {len(rows)} answers rest"
            click.echo(f"warning: {subject} more on the prior than on the runs; add runs that are more like it")


def _print_comparison(comparison: Comparison) -> None:
    reference = printing.printable(comparison["reference"])
    views: dict[str, Rows] = {
        f"Loss minus that of {reference}, where both finished:": comparison["paired"],
        f"How many times the tokens {reference} needs to match each recipe:": comparison["by_size"],
        f"How many times the compute {reference} needs, each at its best N and D:": comparison["by_compute"],
    }
    for title, rows in views.items():
        if rows:
            click.echo(f"\n{title}")
            _print_rows([{name: _rounded(value) for name, value in row.items()} for row in rows])


def _rounded(value: Any) -> Any:
    return float(f"{value:.3g}") if isinstance(value, float) else value


def _print_rows(rows: Rows) -> None:
    names = [name for name in dict.fromkeys(name for row in rows for name in row) if name != "prior_share"]
    printing.table(names, [[printing.estimate(name, row.get(name)) for name in names] for row in rows])


def _print_allocations(rows: Rows) -> None:
    """Print each budget as a block, because five quantities with their intervals are too wide for a row."""
    for number, row in enumerate(rows):
        given = [name for name in ("gpu_hours", "flops", "bits", "recipe") if row.get(name) is not None]
        if number:
            click.echo()
        click.echo(", ".join(f"{name} {printing.shown(row[name])}" for name in given))
        for name in ("n_params", "tokens", "lr", "batch_size", "loss"):
            if row.get(name) is not None:
                prefix = "" if name == "loss" else f"{name}_"
                values = [row[name], row[f"{prefix}low"], row[f"{prefix}high"]]
                best, low, high = (_amount(name, value) for value in values)
                click.echo(f"  {name:10}  {best:<10}  95%: {low} to {high}")


def _amount(name: str, value: float | None) -> str:
    return printing.shown(value if name == "loss" else printing.estimate(name, _rounded(value)))
