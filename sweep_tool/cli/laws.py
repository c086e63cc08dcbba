"""The questions that `sweep fit` puts to a fit, and printing the fit with its answers."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import click

from sweep_tool.cli import printing
from sweep_tool.errors import SweepError
from sweep_tool.frames.results import records_of
from sweep_tool.laws.answers import wording
from sweep_tool.laws.answers.panels import Comparison
from sweep_tool.laws.answers.scores import Score, is_score_column, scores_in
from sweep_tool.laws.answers.wording import of_recipe, readable
from sweep_tool.laws.result import Fit, can_compare, restore
from sweep_tool.laws.table.compute import ARGUMENT_OF_ROLE
from sweep_tool.laws.table.numbers import parse_bytes, parse_one
from sweep_tool.spec.overrides import parse_override

# The questions that `sweep fit` puts to a fit, from its options to the rows of each answer.

Rows = list[dict[str, Any]]


@dataclass
class Replies:
    rows: dict[str, Rows] = field(default_factory=dict)  # under each kind's name in the JSON
    verdicts: list[str] = field(default_factory=list)  # on the best bit width, for each budget
    differences: list[Rows] = field(default_factory=list)  # between the arms, for each question

    def to_print(self) -> list[Rows]:
        """Where the bit widths are ranked, only the best one's recipe is printed in full."""
        shown = dict(self.rows)
        if self.verdicts and "allocations" in shown:
            firsts: dict[str, dict[str, Any]] = {}
            for row in shown["allocations"]:
                firsts.setdefault(row["budget"], row)
            shown["allocations"] = list(firsts.values())
        return [shown[kind] for kind in ("allocations", "predictions", "best_bits") if kind in shown]


@dataclass(frozen=True, kw_only=True)
class Questions:
    predict: Sequence[str]
    flops: Sequence[str]
    gpu_hours: Sequence[str]
    days: Sequence[str]
    gpus: str | None
    reach: str | None
    gpu_flops: str | None
    memory: str | None
    serve_tokens: str | None
    given: Sequence[str]

    def __post_init__(self) -> None:
        if self.gpu_flops and not (self.gpu_hours or self.days):
            raise SweepError("--gpu-flops is for a budget in --gpu-hours")
        options = {
            name: name.replace("_", "-")
            for name in ("flops", "gpu_hours", "days", "gpu_flops", "memory", "serve_tokens", "each")
        }
        for name, option in (options | {"C": "flops", "loss": "reach"}).items():
            if name in self.fixed:
                raise SweepError(f"--given fixes a size or a variable, and {name} is neither; use --{option}")

    @property
    def fixed(self) -> dict[str, Any]:
        given = {name: value for text in self.given for name, value in _settings(text).items()}
        return given | ({"gpus": self.gpus} if self.gpus else {})

    @property
    def budgets(self) -> list[tuple[str, str]]:
        asked = {"flops": self.flops, "gpu_hours": self.gpu_hours, "days": self.days, "loss": [self.reach]}
        return [(unit, amount) for unit, amounts in asked.items() for amount in amounts if amount]

    def as_target(self) -> dict[str, Any]:
        """Write the question of a recipe as an entry of `target.at` would."""
        if len(self.budgets) > 1 or self.gpu_flops:
            raise SweepError("a sweep file holds one recipe, so give a single budget, and no --gpu-flops")
        limits = {**dict(self.budgets), "memory": self.memory, "serve_tokens": self.serve_tokens}
        given = {ARGUMENT_OF_ROLE.get(name, name): value for name, value in (limits | self.fixed).items()}
        return {
            name: parse_override(f"value={value}", list).values[0] for name, value in given.items() if value is not None
        }

    def about(self, fit: Fit) -> "Questions":
        """Drop the recipe's question if it gives a key that only the sweep knows, such as `model`."""
        known = {*ARGUMENT_OF_ROLE, *ARGUMENT_OF_ROLE.values(), "bits", *fit.columns.values()}
        if self.fixed.keys() <= known | {*restore(fit).names(), *restore(fit).timing.names}:
            return self
        return replace(self, flops=(), gpu_hours=(), days=(), reach=None, memory=None, serve_tokens=None, given=())

    def put_to(self, fit: Fit) -> Replies:
        replies = Replies()
        if self.predict:
            asked = (self.fixed | _settings(text) for text in self.predict)
            replies.rows["predictions"] = [row for each in asked for row in records_of(fit.predict(**each))]
        answers = restore(fit)
        if can_compare(fit):
            limits = {"memory": self.memory, "serve_tokens": self.serve_tokens}
            at_budgets = [{unit: amount} | limits | self.fixed for unit, amount in self.budgets if not self.gpu_flops]
            questions: list[dict[str, Any]] = [*(self.fixed | _settings(text) for text in self.predict), *at_budgets]
            replies.differences = [records_of(fit.difference(**each)) for each in questions]
        ranks_widths = bool(self.memory) and answers.has_open_width(self.fixed)
        allocations = self._allocations(fit, ranks_widths=ranks_widths)
        if allocations:
            replies.rows["allocations"] = allocations
        if self.memory and (ranks_widths or not allocations):
            replies.rows["best_bits"] = []
            hours = dict.fromkeys(round(row["gpu_hours"], 6) for row in allocations if "gpu_hours_low" in row)
            budgets: list[dict[str, Any]] = [{"flops": each} for each in self.flops]
            budgets = budgets or [{"gpu_hours": each} for each in hours if self.gpu_hours or self.days]
            fixed = {
                name: value
                for name, value in self.fixed.items()
                if name not in answers.timing.names - {*answers.names()}
            }
            for budget in budgets or [{"flops": allocations[0].get("flops") if allocations else None}]:
                found = fit.best_bits(self.memory, **budget, serve_tokens=self.serve_tokens, **fixed)
                replies.rows["best_bits"] += records_of(found)
                memory = wording.in_bytes(parse_bytes(self.memory, "memory"))
                replies.verdicts.append(wording.of_widths(records_of(found), memory))
        return replies

    def _allocations(self, fit: Fit, *, ranks_widths: bool) -> Rows:
        """A fit with variables has one recipe for each budget. Any other has one for each precision or arm."""
        budgets: list[dict[str, Any]] = [{unit: amount} for unit, amount in self.budgets]
        is_implied = (self.given and not self.predict) or (self.memory and restore(fit).has_choices)
        if not budgets and (self.serve_tokens or (is_implied and not ranks_widths)):
            budgets.append({})
        rows = []
        for budget in budgets:
            limits: dict[str, Any] = {"memory": self.memory, "serve_tokens": self.serve_tokens}
            limits |= {"gpu_flops": self.gpu_flops} if {"gpu_hours", "days"} & budget.keys() else {}
            found = fit.allocate(**budget, **limits, each=not restore(fit).has_choices, **self.fixed)
            found = found.sort_values("loss") if self.memory and budget else found
            rows += [{"budget": self._in_words(budget)} | row for row in records_of(found)]
        return rows

    def _in_words(self, budget: Mapping[str, str]) -> str:
        words = {
            "flops": "flops {}",
            "gpu_hours": "{} GPU-hours",
            "days": f"{{}} days on {self.gpus} GPUs",
            "loss": "the cheapest run that reaches a loss of {}",
        }
        return "".join(words[unit].format(readable(parse_one(amount, unit))) for unit, amount in budget.items())


def _settings(text: str) -> dict[str, Any]:
    """Split `N=1B,arm=muon,4` at each comma that is followed by a name and an `=`."""
    return dict(map(pair, re.split(r",(?=[^,=]*=)", text)))


def pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise SweepError(f"'{text}' should be written NAME=VALUE")
    return name.strip(), value.strip()


# Printing a fit, its comparison and its answers.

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
    column = next(iter(rows[0]))
    sizes = [name for name in ARGUMENT_OF_ROLE.values() if name in rows[0]][:2]
    cells = [
        [
            row[column],
            *(readable(row[name]) for name in sizes),
            *(f"{row[name]:+.2%}" for name in ("difference", "low", "high")),
            row["verdict"],
            row["multiplier"] and f"{row['multiplier']:.2f}×",
            row["crossing"] and f"{row['crossing']:.1g}",
        ]
        for row in rows
    ]
    printing.table([column, *sizes, "difference", "low", "high", "verdict", "worth in compute", "crossing"], cells)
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
