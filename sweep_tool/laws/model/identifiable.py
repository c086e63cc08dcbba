"""Whether the runs can tell each variable's effect from the others'. If not, the priors alone would decide it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sweep_tool.errors import Problems, SweepError
from sweep_tool.laws.estimate import Array
from sweep_tool.laws.model.inputs import Input
from sweep_tool.laws.model.law import Law
from sweep_tool.laws.table.runs import Runs

_OWN_SHARE = 0.01  # of a column's spread, which the columns before it must leave unexplained


def check(law: Law, variables: Sequence[Input], runs: Runs) -> None:
    """Refuse each of these variables that is constant, or that follows from the inputs before it."""
    rows = runs.rows.drop_duplicates(law.keys(runs.rows))
    earlier = [each for each in law.inputs if each not in variables]
    problems = Problems()
    for variable in variables:
        with problems.collect():
            _check_it_varies(variable, rows)
            _check_it_varies_on_its_own(variable, earlier, rows)
            earlier.append(variable)
    problems.check()


def _check_it_varies(variable: Input, rows: pd.DataFrame) -> None:
    columns, names = _columns(variable, rows), _names(variable, rows)
    if len(names) == 1 and any(map(np.ptp, columns)):
        return
    for name in names:
        values = rows[variable.keys[name]]
        if values.nunique() == 1:
            value = f"{values.iloc[0]:g}" if values.dtype.kind == "f" else values.iloc[0]
            raise SweepError(
                f"{name} is {value} in every run, so its effect cannot be fitted; vary it, or leave it out"
            )
    if len(names) == 1:
        raise SweepError(f"{variable.name} has the same effect on every run, so it cannot be fitted; leave it out")


def _names(variable: Input, rows: pd.DataFrame) -> list[str]:
    return [name for name, key in variable.keys.items() if key in rows]


def _check_it_varies_on_its_own(variable: Input, earlier: list[Input], rows: pd.DataFrame) -> None:
    own = _columns(variable, rows)
    if len(own) > 1 and np.allclose(sum(own), 1):  # the last share, or the last level, follows from the others
        own = own[:-1]
    known = [np.ones(len(rows)), *(column for each in earlier for column in _columns(each, rows))]
    names = _names(variable, rows)
    for place, column in enumerate(own):
        if _follows_from(column, known):
            name = names[place] if len(names) > 1 else variable.name
            if np.linalg.matrix_rank(np.array(known)) >= len(rows):
                raise SweepError(
                    f"{len(rows)} distinct points are too few to identify {name} too; add runs, or name fewer variables"
                )
            others = [each.name for each in earlier if _follows_from(column, [known[0], *_columns(each, rows)])]
            raise SweepError(
                f"{name} moves in step with {others[0] if others else 'the other columns of the law'}, so their "
                "effects cannot be told apart; vary it on its own, or leave it out"
            )
        known.append(column)


def _columns(variable: Input, rows: pd.DataFrame) -> list[Array]:
    if (labels := variable.labels(rows)) is not None:
        return [1.0 * (labels == level) for level in np.unique(labels)]
    keys = [key for key in variable.keys.values() if key in rows]
    return variable.coordinates(rows) if len(keys) == 1 else [rows[key].to_numpy(float) for key in keys]


def _follows_from(column: Array, others: list[Array]) -> bool:
    design = np.column_stack(others)
    solution, *_ = np.linalg.lstsq(design, column, rcond=None)
    return bool(np.std(column - design @ solution) <= _OWN_SHARE * np.std(column))
