"""Answers in words, for the terminal and the report."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from sweep_tool.errors import first_few
from sweep_tool.laws.answers.effects import VariableSummary
from sweep_tool.suffixes import abbreviated
from sweep_tool.text import span

_NOTHING = 1e-30
_ALWAYS_IN_FULL = 1e5  # a smaller number, such as a vocabulary's size, reads better without a suffix


# The columns of a recipe that say what its `notes` do, for a program to read. Each is a list.
FINDINGS = ("limited_by", "undecided", "at_edge")


def is_time(column: str) -> bool:
    return column.removesuffix("_low").removesuffix("_high") in ("gpu_hours", "hours", "money", "gpu_kind")


def readable(value: Any) -> str:
    """Write an estimate with three digits, as in 0.00312, 512, 1.3B or 1e23."""
    if not isinstance(value, float):
        return str(value)
    if abs(value) < _NOTHING:
        return "0"
    if 100 <= abs(value) < _ALWAYS_IN_FULL:
        return f"{value:.0f}"
    if 0.99 < value < 0.99995:  # as a momentum is
        return f"{value:.4f}".rstrip("0")
    return abbreviated(value) or f"{value:.3g}".replace("e+", "e").replace("e-0", "e-")


def _amount(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


_WRITERS: dict[str, Callable[[Any], str]] = {
    "loss": "{:.5g}".format,
    "gpu_hours": _amount,
    "money": _amount,
    "hours": lambda hours: span(3600 * hours),
}


def between(low: Any, high: Any, write: Callable[[Any], str] = readable) -> str:
    """Write a range, or nothing if it has no width. Categories have no order, so a note names those in doubt."""
    if isinstance(low, str) or write(low) == write(high):
        return ""
    return f"{write(low)} to {write(high)}"


class RecipeLine(NamedTuple):
    name: str
    value: str
    remark: str  # its range, or what it means


def recipe_lines(recipe: Mapping[str, Any]) -> list[RecipeLine]:
    """Describe the chosen values in a row of `allocate`, each with its range."""
    lines = []
    for name in (name for name in recipe if f"{name}_low" in recipe and recipe[name] is not None):
        write = _WRITERS.get(name, readable)
        bounds = between(recipe[f"{name}_low"], recipe[f"{name}_high"], write)
        bounds = bounds and f"95%: {bounds}"
        if name == "gpu_hours" and recipe.get("gpu_kind"):  # our own names
            bounds += f", on {recipe['gpu_kind']}"
        lines.append(RecipeLine("time" if name == "hours" else name, write(recipe[name]), bounds))
    if (regret := recipe.get("regret")) is not None and lines:
        known = RecipeLine("regret", f"{regret:.2%}", "at most this far above the best loss, with 95% confidence")
        unknown = RecipeLine("regret", "unknown", "the runs cannot show how near the best this is")
        lines.append(known if regret < 1 else unknown)
    if (risk := recipe.get("risk")) is not None:
        lines.append(RecipeLine("risk", f"{risk:.1%}", "that the run diverges or blows up"))
    return lines


def recipe_notes(recipe: Mapping[str, Any]) -> list[str]:
    return [note for note in (recipe.get("notes") or "").split("; ") if note]


def of_recipe(recipe: Mapping[str, Any]) -> list[str]:
    """Lay out those lines in columns, and then the notes."""
    lines = recipe_lines(recipe)
    width = max(len(name) for name in ["regret", *(line.name for line in lines)])
    columns = [f"{name:{width}}  {value:<10}  {remark}".rstrip() for name, value, remark in lines]
    return columns + [f"note: {note}" for note in recipe_notes(recipe)]


def of_limit(limit: str, rate: str) -> str:
    """Put an entry of a recipe's `limited_by` in words."""
    if limit == "risk":
        return f"{rate} is limited by the risk of divergence, so it is the highest that is safe"
    return f"the rule '{limit}' limits this recipe"


def of_variables(variables: Sequence[VariableSummary]) -> list[str]:
    """Lay out a table of the variables, with its notes."""
    rows = [("variable", "kind", "tried", "effect", "best at the largest run")]
    for each in variables:
        best, bounds = readable(each["best"]), between(each["low"], each["high"])
        bounds = bounds and f" ({bounds})"
        rows.append((each["name"], each["kind"], tried(each), f"{each['effect']:.1%}", best + bounds))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)) for row in rows]
    lines += [
        f"  with {one['category']} {one['level']}, the best {each['name']} goes as N^{one['value']:.2f} "
        f"(95%: {one['low']:.2f} to {one['high']:.2f})"
        for each in variables
        for one in each.get("exponents", ())
    ]
    return lines + [f"  {each['note']}" for each in variables if each["note"]]


def tried(variable: VariableSummary) -> str:
    if variable["kind"] in ("precision", "category"):
        return first_few(list(map(str, variable["tried"])), limit=5)
    return " to ".join(map(readable, variable["tried"]))


def in_bytes(memory: float) -> str:
    return (abbreviated(memory) or f"{memory:.3g} ").replace("B", "G") + "B"


def of_widths(ranking: Sequence[Mapping[Any, Any]], memory: str) -> str:
    """Say which precision is best in the memory, given the rows of `best_bits`. Name no winner that is not clear."""
    name = next(iter(ranking[0]))
    best, *others = ranking
    setting = f"if the weights must fit in {memory}"
    if tied := [str(each[name]) for each in others if each["behind_low"] <= 0]:
        return f"undecided {setting}: the runs cannot tell {best[name]} from {first_few(tied, limit=6)}"
    if not others:
        return f"{best[name]} {setting}: no other precision does"
    second = others[0]
    margin = f"{second['behind']:.1%} (95%: {second['behind_low']:.1%} to {second['behind_high']:.1%})"
    sizes = (
        f"{readable(best['n_params'])} parameters at {best[name]} beat {readable(second['n_params'])} at {second[name]}"
    )
    return f"{best[name]} {setting}: {sizes} by {margin}"
