"""Several tables as one. Each may name its columns in its own way, and the column `source` tells them apart."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from sweep_tool.errors import Origin, SweepError
from sweep_tool.laws.options import Options, split_names
from sweep_tool.laws.table import columns
from sweep_tool.laws.table.compute import SIZES, third_size
from sweep_tool.laws.table.derived import with_derived_columns
from sweep_tool.laws.table.reading import checked_table, find_columns, holds_states, read_numbers
from sweep_tool.laws.table.runs import Runs

# The column that each role has in the joined table.
COMMON_NAMES = {
    "N": "n_params",
    "D": "tokens",
    "C": "flops",
    "loss": "loss",
    "bits": "bits",
    "lr": "lr",
    "batch": "batch_size",
    "run": "run_id",
    "seed": "seed",
    "state": "state",
    "gpu_hours": "gpu_hours",
}


class Part(NamedTuple):
    table: pd.DataFrame
    chosen: Mapping[str, str]  # the columns that the user named, by role. One that the table lacks is searched for.


def join(parts: Mapping[str, Part], options: Options) -> tuple[pd.DataFrame, Options]:
    """Stack tables, given by the names of their sources. Return the options too, with the joined columns' names."""
    tables, unused = [], {name for part in parts.values() for role, name in part.chosen.items() if role != "bits"}
    new_names: dict[str, str] = {}
    for source, part in parts.items():
        try:
            table = checked_table(part.table)
            own = {role: name for role, name in part.chosen.items() if role != "bits" and _has(table, role, name)}
            found = find_columns(list(with_derived_columns(table, own).columns), own)
            new_names |= {found[role]: COMMON_NAMES[role] for role in ("lr", "batch") if role in found}
            table = _with_common_names(with_derived_columns(table, own), own)
        except SweepError as error:
            raise Origin(source).error(str(error)) from None
        unused -= set(own.values())
        tables.append(table.assign(source=source).set_axis([f"{source}:{row}" for row in table.index]))
    if unused:
        raise SweepError(f"no source has the column '{min(unused)}'")
    if any("best" in table for table in tables):  # a row that was not tuned is the best of its point
        tables = [table if "best" in table else table.assign(best=True) for table in tables]
    joined = pd.concat(tables)
    joined.attrs = {}
    named = {role: column for role, column in COMMON_NAMES.items() if column in joined}
    variables = ",".join(new_names.get(name, name) for name in split_names(options.variables))
    sizes = replace(options, variables=variables or None, n=named.get("N"), d=named.get("D"), c=named.get("C"))
    return joined, replace(
        sizes, loss=named["loss"], lr=named.get("lr"), batch=named.get("batch"), run=named.get("run")
    )


def _has(table: pd.DataFrame, role: str, name: str) -> bool:
    try:
        columns.named(name, with_derived_columns(table, {role: name}).columns)
    except SweepError:
        return False
    return True


def _with_common_names(table: pd.DataFrame, chosen: Mapping[str, str]) -> pd.DataFrame:
    """Add a column under each role's common name, with numbers in plain units and all of N, D and C where two are."""
    found = find_columns(list(table.columns), chosen)
    if "loss" not in found:
        raise columns.missing("loss", list(table.columns))
    runs = Runs(table, rows=table)
    by_role = {
        role: read_numbers(runs, role, name) if role in ("loss", *SIZES) else table[name]
        for role, name in found.items()
    }
    by_role |= third_size(by_role)
    if "state" not in found or not holds_states(table[found["state"]]):
        by_role["state"] = pd.Series("done", table.index)
    # Sizes keep their own names too, for --where. The others would be taken for parameters that the law ignores.
    renamed = [name for role, name in found.items() if role not in ("bits", *SIZES)]
    return table.drop(columns=renamed).assign(**{COMMON_NAMES[role]: values for role, values in by_role.items()})
