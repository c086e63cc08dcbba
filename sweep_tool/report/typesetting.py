"""Formulas as mathematics, in the part of LaTeX that matplotlib also reads."""

import ast
import re

from sweep_tool.frames.latex import number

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
