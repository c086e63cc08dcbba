"""The columns that `variables` and `mixture` name, from the table to the rows."""

import fnmatch
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError, first_few, suggest
from sweep_tool.laws.options import split_names
from sweep_tool.laws.table.compute import third_size
from sweep_tool.laws.table.groups import label
from sweep_tool.laws.table.numbers import is_number, parse_column, table_mark
from sweep_tool.laws.table.runs import Runs, some_rows
from sweep_tool.names import column_named, unit_of
from sweep_tool.roles import Role

SHARES_TOLERANCE = 0.02  # shares are often rounded
_USUAL_ASPECT = 64  # width / depth
_MOSTLY_NUMBERS = 0.7  # of a column's different cells. The rest are then taken for mistakes, and not for categories.


class Column(NamedTuple):
    name: str  # in the table
    key: str  # in the rows, where it must not be mistaken for N, D and the like
    role: Role | None
    is_numeric: bool


def key_of(name: str) -> str:
    return f"variable {name}"


def columns_matching(text: str | None, names: Sequence[str], option: str) -> list[str]:
    """Find the columns for a list of names and patterns, each once."""
    found = []
    for word in [text] if text and text in names else split_names(text):
        if word not in names and any(char in word for char in "*?"):
            if not (matches := [name for name in names if fnmatch.fnmatchcase(name.lower(), word.lower())]):
                raise SweepError(f"{option}: no column matches '{word}'{suggest(word, names)}")
            found += matches
        else:
            try:
                found.append(column_named(word, names))
            except SweepError as error:
                raise SweepError(f"{option}: {error}") from None
    return list(dict.fromkeys(found))


def add_variables(runs: Runs, names: Sequence[str]) -> list[Column]:
    """Add each column as numbers or as text. Leave out the rows that have no value in one."""
    shares = [name for name in names if runs.roles.of(name) is Role.SHARE]
    found = []
    for name in (name for name in names if name not in shares):
        role = runs.roles.of(name)
        is_text = role is Role.PRECISION or (role is Role.CATEGORY and name in runs.roles.declared)
        cells, values = runs.source(name), None if is_text else _numbers(runs, name)
        if values is None:
            absent = cells.isna() | (cells.astype(str).str.strip() == "")
            runs.rows = runs.rows.assign(**{key_of(name): cells.map(label)})
        else:
            absent = ~np.isfinite(values)
            runs.rows = runs.rows.assign(**{key_of(name): values})
        runs.drop(absent, f"no {name} ({some_rows(cells.index[absent])})")
        if runs.rows.empty:
            raise SweepError(f"no finished run has a value of {name}")
        found.append(Column(name, key_of(name), role, is_numeric=values is not None))
    return found + _add_shares(runs, shares)


def _numbers(runs: Runs, name: str) -> pd.Series | None:
    cells = runs.source(name)
    if cells.map(lambda cell: isinstance(cell, bool | np.bool_ | list | dict)).any():
        return None
    try:
        return parse_column(cells, table_mark(runs.table)) * (unit_of(name) or 1)
    except SweepError:
        different = set(map(str, cells.dropna()))
        if sum(map(is_number, different)) > _MOSTLY_NUMBERS * len(different):
            raise
        return None


def _add_shares(runs: Runs, names: Sequence[str]) -> list[Column]:
    """Add columns that are shares of one whole, as fractions or percentages. A blank is a share of 0."""
    if not names:
        return []
    if len(names) == 1:
        raise SweepError(f"a mixture needs two columns or more, and {names[0]} is the only one; name all of its shares")
    shares = _read_shares(runs, names)
    absent = shares.isna().all(axis=1)
    runs.drop(absent, f"no shares ({some_rows(shares.index[absent])})")
    shares = shares[~absent].fillna(0)
    for name in names:
        if not (wrong := shares[name][shares[name] < 0]).empty:
            raise SweepError(f"row {wrong.index[0]}: {name} is {wrong.iloc[0]:g}; a share must be 0 or more")
    sums = shares.sum(axis=1)
    if not (wrong := _wrong_sums(sums)).empty:
        more = f" (and in {len(wrong) - 1} more rows)" if len(wrong) > 1 else ""
        raise SweepError(
            f"row {wrong.index[0]}: the shares {first_few(names, limit=6)} sum to {wrong.iloc[0]:.3g}{more}; "
            "they must sum to 1, so name every source's column and no other"
        )
    runs.rows = runs.rows.assign(**{key_of(name): shares[name] / sums for name in names})
    return [Column(name, key_of(name), Role.SHARE, is_numeric=True) for name in names]


def are_shares(runs: Runs, names: Sequence[str]) -> bool:
    with suppress(SweepError):
        return len(names) > 1 and _wrong_sums(_read_shares(runs, names).sum(axis=1)).empty
    return False


def _read_shares(runs: Runs, names: Sequence[str]) -> pd.DataFrame:
    def without_sign(cell: object) -> object:
        return cell.rstrip("% \xa0") if isinstance(cell, str) else cell

    mark = table_mark(runs.table)
    return pd.DataFrame({name: parse_column(runs.source(name).map(without_sign), mark) for name in names})


def _wrong_sums(sums: pd.Series) -> pd.Series:
    whole = 100 if abs(sums.median() / 100 - 1) <= SHARES_TOLERANCE else 1
    return sums[~((sums / whole - 1).abs() <= SHARES_TOLERANCE)]


def assume_size(runs: Runs, columns: Sequence[Column]) -> None:
    """Give a table that has a shape and no size that of a usual transformer. A power law does not mind its unit."""
    sides = {each.role: runs.rows[each.key] for each in reversed(columns) if each.is_numeric}
    if not runs.rows.columns.isin(["N", "C"]).any() and (Role.WIDTH in sides or Role.DEPTH in sides):
        size = usual_size(sides.get(Role.WIDTH), sides.get(Role.DEPTH))
        runs.rows, runs.is_size_assumed = runs.rows.assign(N=size), True
        runs.rows = runs.rows.assign(**third_size(dict(runs.rows.items())))


def usual_size(width: Any, depth: Any) -> Any:
    width = _USUAL_ASPECT * depth if width is None else width
    return 12.0 * width**2 * (width / _USUAL_ASPECT if depth is None else depth)
