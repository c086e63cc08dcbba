"""Checks of N, D and C against each other and against common sense. Each message names the column."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from sweep_tool.laws.table.compute import third_size
from sweep_tool.laws.table.runs import Runs
from sweep_tool.roles import Role, has_usual_name

_USUAL_RATIO = 10  # attention, embeddings and sparse experts keep C within this factor of 6 N D
_STEADY_RATIO = 3  # a ratio that varies by less than this factor may come from a unit
_FEWEST = {"N": 1e3, "D": 1e4, "C": 1e7}  # a largest value below this suggests a unit, such as millions
_MOST = {"N": 1e13, "D": 1e15}  # a median above this suggests another quantity
_NOUNS = {"N": "parameters", "D": "tokens", "C": "FLOPs"}
_FEWEST_TOKENS_PER_PARAMETER = 0.2
_RISING = 0.5  # a rank correlation of the loss with compute


def check_sizes(runs: Runs) -> None:
    """Warn of columns that seem to hold something else."""
    if runs.rows.empty:
        return
    if {"N", "D", "C"} <= set(runs.rows):
        _check_compute(runs, is_named=runs.roles.name(Role.FLOPS) in runs.roles.declared)
    runs.warnings.extend(_doubts(runs.rows, runs.columns))


def _check_compute(runs: Runs, *, is_named: bool) -> None:
    """Warn if C is far from 6 N D. Replace a column that was only guessed and does not even grow with N D."""
    rows, names = runs.rows, runs.columns
    by_rule = third_size({"N": rows.N, "D": rows.D})["C"]
    ratios = rows.C / by_rule
    typical = ratios.median()
    if 1 / _USUAL_RATIO <= typical <= _USUAL_RATIO:
        return
    product = f"6 * {names['N']} * {names['D']}"
    problem = f"{names['C']} is about {typical:.2g} times {product}, so it is not the FLOPs of a whole run"
    is_usual = has_usual_name(names["C"], Role.FLOPS)
    if is_named or (is_usual and ratios.max() < _STEADY_RATIO * ratios.min()):
        runs.warnings.append(
            f"{problem}, or one of the three has a unit; give a unit in the header, as in `params (M)`, "
            "or name other columns with --c, --n and --d"
        )
        return
    if is_usual:
        runs.warnings.append(f"{problem}; that product is used instead, unless you name a column with --c")
    runs.rows = rows.assign(C=by_rule)
    names["C"], runs.derived_size = product, "C"


def _doubts(rows: pd.DataFrame, names: Mapping[str, str]) -> Iterator[str]:
    given = [role for role in _NOUNS if role in names and not names[role].startswith("6 * ")]
    too_few = [role for role in given if rows[role].max() < _FEWEST[role]]
    too_many = [role for role in given if rows[role].median() > _MOST.get(role, np.inf)]
    for role in too_few:
        yield (
            f"{names[role]} is at most {rows[role].max():.3g}, which is very few {_NOUNS[role]}; if it has a unit, "
            f"give that in the header, as in `(M)` or `(1e9)`, or name another column with --{role.lower()}"
        )
    for role in too_many:
        yield (
            f"{names[role]} is about {rows[role].median():.2g}, which is too many to be {_NOUNS[role]}; "
            f"if it holds FLOPs, name it with --c and not --{role.lower()}"
        )
    if "N" in rows and "D" in rows and not too_few and not too_many:
        ratio = (rows.D / rows.N).median()
        if ratio < _FEWEST_TOKENS_PER_PARAMETER:
            yield (
                f"{names['D']} is only about {ratio:.2g} times {names['N']}, so it may count steps or sequences and "
                "not tokens, or the two may be swapped; name the columns with --n and --d"
            )
    if "loss" in rows and rises_with_compute(rows):
        yield f"{names['loss']} rises with compute, and the built-in laws fall; if higher is better, use --score"


def rises_with_compute(rows: pd.DataFrame) -> bool:
    """A table without FLOPs is judged by the size that it has."""
    size = next((rows[role] for role in ("C", "N", "D") if role in rows), None)
    return (
        size is not None
        and size.nunique() > 3
        and rows.loss.nunique() > 1
        and rows.loss.rank().corr(size.rank()) > _RISING
    )
