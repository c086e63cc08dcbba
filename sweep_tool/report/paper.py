"""A fit as LaTeX: its formula, and tables of its parameters, its comparison and its answers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from sweep_tool.frames.latex import cell, escaped, number, tabular
from sweep_tool.laws.answers import wording
from sweep_tool.laws.answers.scores import Score, is_score_column, scores_in
from sweep_tool.laws.result import Fit, flattened, shown_parameters
from sweep_tool.report import typesetting
from sweep_tool.suffixes import abbreviated
from sweep_tool.text import write_whole

_HEADINGS = {"n_params": "$N$", "tokens": "$D$", "flops": "$C$", "gpu_hours": "GPU-hours", "batch_size": "batch size"}
_MAX_COLUMNS = 7
_COUNTS = ("n_params", "tokens", "batch_size")
_BOUNDED_BY_LOW_AND_HIGH = ("loss", "multiplier", "difference")


def write(fit: Fit, path: Path, answers: Iterable[Sequence[Mapping[str, Any]]] = ()) -> None:
    """Write a file for `\\input`. Each of `answers` is the rows of one more table."""
    intervals = flattened(fit.intervals)
    parameters = [
        [f"${typesetting.symbol(name)}$", cell(value), _interval(*intervals[name])]
        for name, value in shown_parameters(fit).items()
    ]
    parts = [
        "% Needs \\usepackage{booktabs}. Brackets hold 95\\% intervals.\n",
        f"\\[ {typesetting.formula(fit.formula)} \\]\n",
        tabular(["parameter", "estimate", r"95\% interval"], parameters, "lrr"),
    ]
    if fit.variables:
        parts.append(_variables(fit))
    tables = list(answers)
    if comparison := fit.comparison:
        parts.append(escaped(comparison["verdict"]) + "\n")
        tables = [comparison["paired"], comparison["by_size"], comparison["by_compute"], *tables]
    for rows in filter(None, tables):
        notes = dict.fromkeys(row["notes"] for row in rows if row.get("notes"))
        parts.append(_table(rows) + "".join(f"\n{escaped(note)}.\n" for note in notes))
        if scores_in(rows[0], fit.scores):
            parts.append(_scores(fit, rows))
    write_whole(path, lambda draft: draft.write_text("\n\\medskip\n".join(parts), encoding="utf-8"))


def _variables(fit: Fit) -> str:
    rows = [
        [
            escaped(each["name"]),
            each["kind"],
            escaped(wording.tried(each)),
            rf"${100 * each['effect']:.1f}\%$",
            f"{cell(each['best'])} {_interval(each['low'], each['high'])}".strip(),
        ]
        for each in fit.variables
    ]
    table = tabular(["variable", "kind", "tried", "effect", "best at the largest run"], rows, "lllrr")
    return table + "".join(f"\n{escaped(each['note'])}.\n" for each in fit.variables if each["note"])


def _scores(fit: Fit, rows: Sequence[Mapping[str, Any]]) -> str:
    """Lay out a row for each task, and a column for each row of the table above."""

    def text(score: Score) -> str:
        if score.value is None:
            return "unpredictable"
        three_digits = partial(number, digits=3)
        return f"${three_digits(score.value)}$ {_interval(score.low, score.high, three_digits)}"

    by_task = zip(*(scores_in(row, fit.scores) for row in rows), strict=True)
    cells = [[escaped(scores[0].task), *map(text, scores)] for scores in by_task]
    header = [f"score at loss {cell(row['loss'])}" for row in rows]
    return tabular(["task", *header], cells, "l" + "r" * len(rows))


def _interval(low: Any, high: Any, write: Callable[[float], str] = number) -> str:
    if not isinstance(low, int | float) or not isinstance(high, int | float) or not low < high:
        return ""
    return f"$[{write(low)}, {write(high)}]$"


def _count(value: float) -> str:
    text = abbreviated(value)
    return rf"\mathrm{{{text}}}" if text else number(value, digits=3)


def _table(rows: Sequence[Mapping[str, Any]]) -> str:
    """Lay out rows, with each interval beside its value."""
    every_name = dict.fromkeys(name for row in rows for name in row)
    names = [name for name in every_name if name.rpartition("_")[2] not in ("low", "high")]
    names = [name for name in names if name not in ("prior_share", "notes") and not is_score_column(name)]

    def with_interval(row: Mapping[str, Any], name: str) -> str:
        prefix = "" if name in _BOUNDED_BY_LOW_AND_HIGH else f"{name}_"
        value, write = row.get(name), _count if name in _COUNTS else number
        shown = f"${write(value)}$" if isinstance(value, float) else cell(value)
        return f"{shown} {_interval(row.get(f'{prefix}low'), row.get(f'{prefix}high'), write)}".strip()

    alignment = "".join("l" if isinstance(rows[0].get(name), str) else "r" for name in names)
    header = [_HEADINGS.get(name) or escaped(name.replace("_", " ")) for name in names]
    cells = [[with_interval(row, name) for name in names] for row in rows]
    if len(names) > _MAX_COLUMNS and len(rows) < len(names):  # a long recipe is turned on its side
        first, *rest = zip(header, *cells, strict=True)
        return tabular(first, rest, "l" + "r" * len(rows))
    return tabular(header, cells, alignment)
