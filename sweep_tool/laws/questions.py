"""From the arguments of a question, such as `predict(n_params="7B")`, to the rows that a law reads."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws.groups import joint_label
from sweep_tool.laws.numbers import parse_one

_ROLE_OF_ARGUMENT = {"n_params": "N", "tokens": "D", "flops": "C"}
_ARGUMENT_OF_ROLE = {role: argument for argument, role in _ROLE_OF_ARGUMENT.items()}


def with_group(arguments: Mapping[str, object], column: str | None, group_argument: str) -> dict[str, object]:
    """Gather the arguments that are named after the fit's grouping columns into the one that its law reads."""
    given = {name: value for name, value in arguments.items() if value is not None}
    names = [column] if column in given else [name.strip() for name in (column or "").split(",")]
    present = [name for name in names if name in given]
    if not present or present == [group_argument] == names:
        return given
    if present != names:
        raise SweepError(f"the fit tells runs apart by {' and '.join(map(str, names))}; give a value for each")
    try:
        parts = np.broadcast_arrays(*(np.atleast_1d(np.asarray(given.pop(str(name)), object)) for name in names))
    except ValueError:
        raise SweepError(f"{column} must be single values, or sequences of one length") from None
    return given | {group_argument: [joint_label(values) for values in zip(*parts, strict=True)]}


def tabulate(arguments: Mapping[str, object]) -> pd.DataFrame:
    """Make a table with a row for each question. An argument is one value, a sequence, or None if not given."""
    columns = {}
    for given_name, value in arguments.items():
        if value is None:
            continue
        name = _ARGUMENT_OF_ROLE.get(given_name, given_name)
        items = np.atleast_1d(np.asarray(value, object))
        if name not in ("bits", "recipe"):  # which may be names
            items = np.array([parse_one(item, name) for item in items])
        if name in (*_ROLE_OF_ARGUMENT, "gpu_hours", "gpu_flops") and not (np.isfinite(items) & (items > 0)).all():
            raise SweepError(f"{name} must be above 0")
        columns[name] = items
    try:
        return pd.DataFrame(dict(zip(columns, np.broadcast_arrays(*columns.values()), strict=True))).infer_objects()
    except ValueError:
        raise SweepError(f"{', '.join(columns)} must be numbers, or sequences of one length") from None


def as_inputs(asked: pd.DataFrame, inputs: Collection[str], law: str) -> pd.DataFrame:
    """Name the columns of `asked` by role, and check that they are those which the law depends on."""
    rows = asked.rename(columns=_ROLE_OF_ARGUMENT)
    known = {"bits", *_ARGUMENT_OF_ROLE, *inputs}
    for name in map(str, rows.columns):
        if name not in known:
            raise SweepError(f"this law does not depend on '{name}'{suggest(name, {*known, *_ROLE_OF_ARGUMENT})}")
    if "bits" in rows and "bits" not in inputs:
        raise SweepError(f"the law {law} does not depend on bits; fit the law precision")
    if "N" in rows and "D" in rows and "C" not in rows:
        rows = rows.assign(C=6 * rows.N * rows.D)
    elif "N" in rows and "C" in rows and "D" not in rows:
        rows = rows.assign(D=rows.C / (6 * rows.N))
    for argument, role in _ROLE_OF_ARGUMENT.items():
        if argument in inputs and role in rows:  # a formula may call the column by its own name
            rows = rows.assign(**{argument: rows[role]})
    if lacking := [_ARGUMENT_OF_ROLE.get(name, name) for name in inputs if name not in rows]:
        raise SweepError(f"this law needs {' and '.join(lacking)} to predict")
    return rows
