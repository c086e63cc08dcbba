"""The roles of a table's columns, the names under which a law reads them, and columns that the user describes."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError, first_few
from sweep_tool.laws.table import arithmetic
from sweep_tool.laws.table.groups import joint_label
from sweep_tool.laws.table.numbers import BLANKS, parse_column, table_mark
from sweep_tool.names import column_named, columns_like
from sweep_tool.roles import Role, Roles
from sweep_tool.roles.guessing import resolve
from sweep_tool.roles.values import fault_of

# The roles of a table's columns, and the names under which a law reads them.

# A law's own name for each role that it reads. The rows of a fit have these columns.
SYMBOLS = {
    Role.SIZE: "N",
    Role.TOKENS: "D",
    Role.FLOPS: "C",
    Role.LOSS: "loss",
    Role.LR: "lr",
    Role.BATCH: "batch",
    Role.RUN: "run",
}
ROLE_OF_SYMBOL = {symbol: role for role, symbol in SYMBOLS.items()}
_MEANINGS = {
    Role.SIZE: "the model's size",
    Role.TOKENS: "the tokens",
    Role.LOSS: "the loss",
    Role.LR: "the learning rate",
    Role.PRECISION: "the precision",
}
_OPTIONS = {Role.SIZE: "--n", Role.TOKENS: "--d", Role.LOSS: "--loss", Role.LR: "--lr", Role.PRECISION: "--by"}
_WITHOUT_SIZES = "a fit with --variables or --mixture can do without it"
_SAMPLE_ROWS, _SAMPLE_VALUES = 2000, 50


def checked_table(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the table with a text name for each column and an index that names each row."""
    table = frame.rename(columns=str).copy()  # which joins its blocks, or pandas would warn at each column added
    if not table.index.is_unique:
        table = table.reset_index(drop=True)
    if not table.columns.is_unique:
        raise SweepError(f"two columns are called '{table.columns[table.columns.duplicated()][0]}'; rename one")
    if table.empty:
        raise SweepError("there are no rows to fit")
    return table


def roles_of(table: pd.DataFrame, declared: Mapping[str, Role], settings: Collection[str] = ()) -> Roles:
    """Resolve the roles of a table's columns. A declaration may spell its column loosely."""
    spelt = {column_named(name, table.columns): role for name, role in declared.items()}
    sample = table.iloc[:: 1 + len(table) // _SAMPLE_ROWS]
    values = {str(name): some_values(cells) for name, cells in sample.items()}
    return resolve(values, spelt, {*settings, *table.attrs.get("swept", ())})


def some_values(cells: pd.Series) -> list[Any]:
    """List some of a column's different values, without its blanks."""
    different = {repr(cell): cell for cell in cells.dropna().tolist()}.values()
    values = [cell for cell in different if not (isinstance(cell, str) and cell.strip().lower() in BLANKS)]
    return values[:: 1 + len(values) // _SAMPLE_VALUES]


def check_declared(table: pd.DataFrame, declared: Mapping[str, Role]) -> None:
    """Refuse a role that none of its column's values can have. A single bad cell is named when it is read."""
    spelt = {column_named(name, table.columns): role for name, role in declared.items()}
    for name in spelt:
        faults = [fault_of(name, spelt, [value]) for value in some_values(table[name])]
        if faults and all(faults):
            raise SweepError(f"{name}: {faults[0]}")


def columns_by_symbol(roles: Roles, apart_from: Collection[str] = ()) -> dict[str, str]:
    found = {symbol: roles.name(role) for role, symbol in SYMBOLS.items()}
    return {symbol: name for symbol, name in found.items() if name and name not in apart_from}


def missing(role: Role, roles: Roles, table: pd.DataFrame) -> SweepError:
    """Make the error for a role that no column plays."""
    shown = first_few(list(table.columns), limit=25)
    if role in roles.tied and role in _OPTIONS:
        likely = first_few(roles.tied[role], limit=6)
        return SweepError(f"{likely} could each be {_MEANINGS[role]}; choose with {_OPTIONS[role]}")
    if role in (Role.FLOPS, Role.TOKENS):  # either follows from the other
        return SweepError(
            f"no column looks like tokens or FLOPs; name it with --d if it holds tokens, or with --c if it holds FLOPs "
            f"(the columns: {shown}); {_WITHOUT_SIZES}"
        )
    message = f"no column looks like {_MEANINGS[role]}; name it with {_OPTIONS[role]} (the columns: {shown})"
    return SweepError(f"{message}; {_WITHOUT_SIZES}" if role is Role.SIZE else message)


# Columns that the user asks for and the table lacks: a loss given as an expression, or groups of several columns.


def with_derived_columns(table: pd.DataFrame, loss: str | None, groups: str | None = None) -> pd.DataFrame:
    """Add each of the two columns that is described, under the text that describes it."""
    if loss and loss not in table and (values := _evaluate(table, loss)) is not None:
        table = table.assign(**{loss: values})
    if groups and groups not in table and "," in groups:
        parts = table[[column_named(name.strip(), table.columns) for name in groups.split(",")]]
        labels = [joint_label(row) for row in parts.itertuples(index=False)]
        is_whole = (parts.notna() & (parts != "")).all(axis=1)
        table = table.assign(**{groups: pd.Series(labels, table.index).where(is_whole)})
    return table


def _evaluate(table: pd.DataFrame, text: str) -> pd.Series | None:
    """Evaluate an expression over columns. Return None if the text is only a column's name, loosely spelt."""
    stand_ins: dict[str, str] = {}  # for names such as eval/loss, which arithmetic would misread
    for name in sorted(table.columns, key=len, reverse=True):
        if name in text and not name.isidentifier() and any(char.isalpha() for char in name):
            stand_in = f"_column{len(stand_ins)}_"
            stand_ins[stand_in] = name
            text = text.replace(name, stand_in)
    try:
        expression = arithmetic.parse(text)
    except SweepError:
        if columns_like(text, table.columns) or not any(char in text for char in "+-*/^("):
            return None
        raise
    is_over_columns = all(stand_ins.get(name, name) in table for name in expression.names)
    if expression.names in ([], [text]) or (not is_over_columns and columns_like(text, table.columns)):
        return None
    mark = table_mark(table)
    values = {
        name: parse_column(table[column_named(stand_ins.get(name, name), table.columns)], mark).to_numpy()
        for name in expression.names
    }
    with np.errstate(all="ignore"):
        return pd.Series(expression.evaluate(values), table.index)
