"""A fit as LaTeX: its formula, and tables of its parameters, its comparison and its answers."""

import ast
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from sweep_tool.frames.latex import cell, escaped, number, tabular
from sweep_tool.laws.answers import wording
from sweep_tool.laws.answers.scores import Score, is_score_column, scores_in
from sweep_tool.laws.result import Fit, flattened, shown_parameters
from sweep_tool.suffixes import abbreviated
from sweep_tool.text import write_whole

# Formulas as mathematics, in the part of LaTeX that matplotlib also reads.

_GREEK = set(
    "alpha beta gamma delta epsilon zeta eta theta kappa mu nu xi rho sigma tau phi chi psi omega".split()  # noqa: SIM905
)
_SUM, _PRODUCT, _POWER, _ATOM = range(4)  # how tightly each binds
_RELATIONS = {"=": "=", "~": r"\propto"}


def symbol(name: str) -> str:
    """Typeset a name: `alpha` as a Greek letter, and what follows the first `_` or `.` as a subscript."""
    if name.endswith("_star"):
        return f"{{{symbol(name.removesuffix('_star'))}}}^{{*}}"
    if match := re.fullmatch(r"([A-Z])(\d+)", name) or re.fullmatch(r"(eff|token_eff)\.(.+)", name):
        return f"{symbol(match[1])}_{{{_word(match[2])}}}"
    stem, _, subscript = name.partition("_")
    if subscript and (len(stem) == 1 or stem in _GREEK or len(subscript) == 1):
        return f"{_word(stem)}_{{{_word(subscript)}}}"
    return _word(name)


def _word(text: str) -> str:
    if text in _GREEK:
        return f"\\{text}"
    if len(text) == 1 and text.isascii() and text.isalnum():
        return text
    plain = re.sub(r"[^\w.,+-]", "-", text, flags=re.ASCII).replace("_", r"\_")
    return rf"\mathrm{{{plain}}}"


def formula(text: str) -> str:
    """Typeset a law's formula, which may be several equations with commas between them. There are no dollar signs."""
    pieces = re.split(r"(, (?=\w+\*? [=~] )| [=~] )", re.sub(r"\b([ND])\* =", r"\1_star =", text))
    written = []
    for piece in pieces:
        if piece == ", ":
            written.append(r",\quad")
        elif piece.strip() in _RELATIONS:
            written.append(_RELATIONS[piece.strip()])
        else:
            written.append(_typeset(ast.parse(f"({piece.replace('^', '**')})", mode="eval").body, within=_SUM))
    return " ".join(written)


def _typeset(node: ast.expr, *, within: int) -> str:
    """Typeset a node, in brackets if it binds less tightly than its place needs."""
    text, binding = _parts(node)
    return rf"\left({text}\right)" if binding < within else text


def _parts(node: ast.expr) -> tuple[str, int]:
    match node:
        case ast.Constant(int() | float() as value):
            text = number(value, digits=7)
            return text, _PRODUCT if "times" in text else _ATOM
        case ast.UnaryOp(_, operand):
            return f"-{_typeset(operand, within=_PRODUCT)}", _SUM
        case ast.BinOp(left, ast.Add() | ast.Sub() as operator, right):
            sign = "+" if isinstance(operator, ast.Add) else "-"
            return f"{_typeset(left, within=_SUM)} {sign} {_typeset(right, within=_PRODUCT)}", _SUM
        case ast.BinOp(left, ast.Mult(), right):
            return rf"{_typeset(left, within=_PRODUCT)} \cdot {_typeset(right, within=_PRODUCT)}", _PRODUCT
        case ast.BinOp(left, ast.Div(), right):
            return rf"\frac{{{_typeset(left, within=_SUM)}}}{{{_typeset(right, within=_SUM)}}}", _POWER
        case ast.BinOp(left, ast.Pow(), right):
            return f"{{{_typeset(left, within=_ATOM)}}}^{{{_typeset(right, within=_SUM)}}}", _POWER
        case ast.Call(ast.Name(function), arguments):
            inner = ", ".join(_typeset(argument, within=_SUM) for argument in arguments)
            return (rf"\sqrt{{{inner}}}" if function == "sqrt" else rf"{_word(function)}\left({inner}\right)"), _ATOM
    return symbol(ast.unparse(node)), _ATOM


# The main part.

_HEADINGS = {"n_params": "$N$", "tokens": "$D$", "flops": "$C$", "gpu_hours": "GPU-hours", "batch_size": "batch size"}
_MAX_COLUMNS = 7
_COUNTS = ("n_params", "tokens", "batch_size")
_BOUNDED_BY_LOW_AND_HIGH = ("loss", "multiplier", "difference")


def write(fit: Fit, path: Path, answers: Iterable[Sequence[Mapping[str, Any]]] = ()) -> None:
    """Write a file for `\\input`. Each of `answers` is the rows of one more table."""
    intervals = flattened(fit.intervals)
    parameters = [
        [f"${symbol(name)}$", cell(value), _interval(*intervals[name])] for name, value in shown_parameters(fit).items()
    ]
    parts = [
        "% Needs \\usepackage{booktabs}. Brackets hold 95\\% intervals.\n",
        f"\\[ {formula(fit.formula)} \\]\n",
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
    names = [
        name
        for name in names
        if name not in ("budget", "prior_share", "notes", *wording.FINDINGS) and not is_score_column(name)
    ]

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
