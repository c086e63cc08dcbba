"""The kinds of variable, and their saved form."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from pydantic import TypeAdapter

from sweep_tool.errors import SweepError
from sweep_tool.laws.model.kinds.category import Category
from sweep_tool.laws.model.kinds.hyperparameter import Hyperparameter
from sweep_tool.laws.model.kinds.mixture import Mixture
from sweep_tool.laws.model.kinds.number import Number
from sweep_tool.laws.model.kinds.offset import Offset
from sweep_tool.laws.model.kinds.precision import Precision
from sweep_tool.laws.model.kinds.repetition import Repetition
from sweep_tool.laws.model.kinds.shape import Shape
from sweep_tool.laws.model.kinds.variable import Variable
from sweep_tool.laws.table.runs import Runs
from sweep_tool.laws.table.variables import Column

# A column is of the first kind that recognises it. Between them, the last two take any column.
KINDS: list[type[Variable]] = [Precision, Shape, Hyperparameter, Repetition, Mixture, Offset, Number, Category]


def recognise(columns: Sequence[Column], runs: Runs) -> list[Variable]:
    found = []
    while columns:
        variable = next(each for kind in KINDS if (each := kind.from_columns(columns, runs)))
        columns = [column for column in columns if column.key not in variable.keys.values()]
        found.append(variable)
    return found


def saved(variable: Variable) -> dict[str, Any]:
    return {"kind": variable.kind, **asdict(variable)}


def restored(record: dict[str, Any]) -> Variable:
    for kind in KINDS:
        if kind.kind == record["kind"]:
            return TypeAdapter(kind).validate_python(record)
    raise SweepError(f"the fit has a variable of the kind {record['kind']}, from a later version of sweep; upgrade")
