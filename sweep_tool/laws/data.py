"""From a table to the rows that a law is fitted to, with a count of every row left out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws import columns as naming
from sweep_tool.laws.numbers import parse_column, table_mark

_FINISHED = ("done", "finished", "completed", "complete", "success", "succeeded", "ok")
_VERSIONS = {"code_version": "code", "data_version": "data"}


@dataclass
class Runs:
    """`rows` has a column for each part in use (N, D, C, loss, group, lr, batch, run, ...) and the table's index."""

    rows: pd.DataFrame
    table: pd.DataFrame
    columns: dict[str, str]  # the table's name for each part
    left_out: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    all_rows: pd.DataFrame = field(default_factory=pd.DataFrame)  # before the best of each point was chosen
    unstable: list[Any] = field(default_factory=list)  # rows whose setting diverged under another seed
    bracketed: list[Any] = field(default_factory=list)  # rows whose point diverged at a higher learning rate

    def drop(self, unwanted: Any, reason: str) -> None:
        if count := int(np.sum(unwanted)):
            self.left_out[reason] = self.left_out.get(reason, 0) + count
            self.rows = self.rows[~np.asarray(unwanted)]

    def source(self, name: str) -> pd.Series:
        return self.table[name].loc[self.rows.index]

    def add_numbers(self, role: str, name: str, positive: bool = True) -> None:
        unit = 1.0 if role == "loss" else naming.unit_of(name)
        values = parse_column(self.source(name), table_mark(self.table)) * (unit or 1.0)
        if unit is None and role in ("N", "D", "C"):
            if values.min() < 1e4:
                raise SweepError(f"the unit in '{name}' is not known; write it as (M), (B) or (1e6), or remove it")
            self.warnings.append(f"the brackets in '{name}' hold no known unit, so its values are taken as they stand")
        if positive and (wrong := values[values <= 0]).size:
            more = f" (and in {wrong.size - 1} more rows)" * (wrong.size > 1)
            raise SweepError(f"row {wrong.index[0]}: {name} is {wrong.iloc[0]:g}{more}; it must be above 0")
        self.rows = self.rows.assign(**{role: values})
        self.columns[role] = name
        absent = ~np.isfinite(values)
        self.drop(absent, f"no finite {name} ({some_rows(values.index[absent])})")


def some_rows(index: Sequence[Any]) -> str:
    return f"row{'s' * (len(index) > 1)} " + ", ".join(map(str, index[:5])) + ", ..." * (len(index) > 5)


def label(value: Any) -> str:
    """A group's name, which is `4` for 4, 4.0 and "4"."""
    return f"{value:g}" if isinstance(value, float | np.floating) else str(value).strip()


def read_runs(
    frame: pd.DataFrame, chosen: dict[str, str | None], needed: Sequence[str], extra: Sequence[str] = ()
) -> Runs:
    """`chosen` has the user's names for some parts, and `extra` the other columns that a formula reads."""
    table = frame.rename(columns=str)
    table = table if table.index.is_unique else table.reset_index(drop=True)
    names = list(table.columns)
    if not table.columns.is_unique:
        raise SweepError(f"two columns are called '{table.columns[table.columns.duplicated()][0]}'; rename one")
    if table.empty:
        raise SweepError("there are no rows to fit")
    given = {role: naming.named(name, names) for role, name in chosen.items() if name}
    found = {
        role: given.get(role) or naming.find(role, [n for n in names if n not in given.values()])
        for role in naming.ALIASES
    }
    runs = Runs(pd.DataFrame(index=table.index), table, {})
    if found["state"]:
        states = table[found["state"]].astype(str).str.strip().str.lower()
        if states.isin(_FINISHED).any() or found["state"] == "state":
            for state in states[~states.isin(_FINISHED)].unique():
                runs.drop(states.loc[runs.rows.index] == state, state)
        _note_divergence(runs, found, states == "diverged")
    if not len(runs.rows):
        raise SweepError(f"no run is done yet ({', '.join(f'{n} {state}' for state, n in runs.left_out.items())})")
    _add_sizes(runs, found, needed)
    for name in extra:
        runs.add_numbers(name, name, positive=False)
    for role in ("lr", "batch"):
        column = found[role]
        if column and role not in extra and (role in needed or _all_positive(runs, column)):
            runs.add_numbers(role, column)
        elif role in needed:
            raise naming.missing(role, names)
    _add_labels(runs, found, needed)
    if runs.rows.empty:
        raise SweepError(f"no row can be used: {'; '.join(runs.left_out)}")
    runs.all_rows = runs.rows
    return runs


def _note_divergence(runs: Runs, found: dict[str, str | None], diverged: pd.Series) -> None:
    """A diverged run has no loss to fit, but says something about its learning rate."""
    table, rate = runs.table, found["lr"]
    point = [table[name].astype(str) for role in ("N", "D", "C", "bits") if (name := found[role])]
    if rate and point and diverged.any():
        rates = pd.to_numeric(table[rate], errors="coerce")
        runs.bracketed = list(table.index[rates < rates.where(diverged).groupby(point).transform("max")])
        setting = [*point, *(table[name].astype(str) for name in (rate, found["batch"]) if name)]
        runs.unstable = list(table.index[diverged.groupby(setting).transform("any")]) if found["seed"] else []


def _all_positive(runs: Runs, name: str) -> bool:
    try:
        return bool((parse_column(runs.source(name), table_mark(runs.table)) > 0).all())
    except SweepError:
        return False


def _add_sizes(runs: Runs, found: dict[str, str | None], needed: Sequence[str]) -> None:
    for role in ("loss", "N", "D", "C"):
        name = found[role]
        stands_in = (role == "C" and not (found["N"] and found["D"])) or (
            role in ("N", "D") and "C" in needed and not found["C"]
        )
        if name and (role == "loss" or role in needed or (stands_in and needed) or _all_positive(runs, name)):
            runs.add_numbers(role, name)
    rows = runs.rows
    for role, first, second in (("C", "N", "D"), ("D", "C", "N"), ("N", "C", "D")):
        if role not in rows and first in rows and second in rows:
            rows = rows.assign(**{role: 6 * rows.N * rows.D if role == "C" else rows.C / (6 * rows[second])})
            names = runs.columns[first], runs.columns[second]
            if role != "C" or role in needed:
                runs.columns[role] = "6 * {} * {}".format(*names) if role == "C" else "{} / (6 * {})".format(*names)
            break
    runs.rows = rows
    for role in ("loss", "N", "D", "C"):
        if role not in rows and (role in needed or role == "loss"):
            raise naming.missing("D" if role == "C" else role, list(runs.table.columns))


def _add_labels(runs: Runs, found: dict[str, str | None], needed: Sequence[str]) -> None:
    if "group" in needed:
        if not found["bits"]:
            raise naming.missing("bits", list(runs.table.columns))
        runs.columns["group"] = found["bits"]
        runs.drop(runs.source(found["bits"]).isna() | (runs.source(found["bits"]) == ""), f"no {found['bits']}")
        runs.rows = runs.rows.assign(group=runs.source(found["bits"]).map(label))
    for role in ("run", "seed"):
        if name := found[role]:
            runs.columns[role] = name
            runs.rows = runs.rows.assign(**{role: runs.source(name).fillna("").map(label)})
    if "run" in runs.rows:
        runs.drop(runs.rows.duplicated() & (runs.rows.run != ""), "the same run as another row")
    for name, what in _VERSIONS.items():
        versions = (
            {part for value in runs.source(name).dropna() for part in str(value).split("+")}
            if name in runs.table
            else ()
        )
        if len(versions) > 1:
            runs.warnings.append(
                f"the runs come from {len(versions)} versions of the {what} (column {name}), so may not be comparable"
            )
