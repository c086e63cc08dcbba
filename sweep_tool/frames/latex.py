"""Tables for a paper, in LaTeX with the package booktabs."""

import math
import numbers
from collections.abc import Iterable, Sequence

import pandas as pd

_ESCAPES = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "×": r"$\times$",
        # After the \\ that ends a row, these two would be read as its options.
        "[": "{[}",
        "*": "{*}",
    }
)


def escaped(text: str) -> str:
    """Write text so that LaTeX prints it and runs none of it."""
    return "".join(char if char.isprintable() else " " for char in text).translate(_ESCAPES)


def number(value: float, digits: int = 4) -> str:
    """Write a number for math mode."""
    if math.isinf(value):
        return r"\infty" if value > 0 else r"-\infty"
    if value == int(value) and abs(value) < 1e6:
        return str(int(value))
    mantissa, _, exponent = f"{value:.{digits}g}".partition("e")
    return rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else mantissa


def cell(value: object) -> str:
    if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return "--"
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return f"${number(float(value))}$"
    return escaped(str(value))


def tabular(header: Sequence[str], rows: Iterable[Sequence[str]], alignment: str) -> str:
    """Lay out cells that are LaTeX already."""
    lines = [" & ".join(cells) + r" \\" for cells in (header, *rows)]
    body = [r"\toprule", lines[0], r"\midrule", *lines[1:], r"\bottomrule"]
    return "\n".join([rf"\begin{{tabular}}{{{alignment}}}", *body, r"\end{tabular}", ""])


def frame_as_latex(frame: pd.DataFrame) -> str:
    alignment = "".join("r" if dtype.kind in "iuf" else "l" for dtype in frame.dtypes)
    rows = ([cell(value) for value in row] for row in frame.itertuples(index=False))
    return tabular([escaped(str(name)) for name in frame.columns], rows, alignment)
