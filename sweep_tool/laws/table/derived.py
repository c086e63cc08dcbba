"""Columns that the user asks for and the table lacks: a loss given as an expression, or groups of several columns."""

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.table import arithmetic
from sweep_tool.laws.table.groups import joint_label
from sweep_tool.laws.table.numbers import parse_column, table_mark
from sweep_tool.names import column_named, columns_like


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
