"""From a table to runs: finds the columns, reads their numbers, and leaves out the rows that cannot be used."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.design import CONFIRMATION
from sweep_tool.laws.table import columns
from sweep_tool.laws.table.compute import SIZES, third_size
from sweep_tool.laws.table.derived import with_derived_columns
from sweep_tool.laws.table.groups import label
from sweep_tool.laws.table.numbers import parse_column, table_mark
from sweep_tool.laws.table.plausibility import check_sizes
from sweep_tool.laws.table.runs import Runs, some_rows

_FINISHED = ("done", "finished", "completed", "complete", "success", "succeeded", "ok")
_VERSIONS = {"code_version": "code", "data_version": "data"}
_SMALLEST_WITHOUT_UNIT = 1e4  # a smaller size must be in millions or the like
_LARGEST = {"N": 1e14, "D": 1e16, "C": 1e30}
_HOW_DERIVED = {"C": "6 * {N} * {D}", "D": "{C} / (6 * {N})", "N": "{C} / (6 * {D})"}

Found = Mapping[str, str]  # the table's column for each role that it has one for


def read_runs(
    frame: pd.DataFrame,
    chosen: Mapping[str, str],
    *,
    needed: Sequence[str],
    extra: Sequence[str] = (),
    variables: Sequence[str] = (),
    any_sizes: bool = False,
) -> Runs:
    """Read the finished runs of a table.

    `chosen` has the columns that the user named, by role. `needed` has the roles that the law cannot do without,
    besides the loss. `extra` has the other columns that a formula reads. `variables` has columns that the caller will
    read, and that therefore play no role. With `any_sizes`, the law reads whichever of N, D and C the table has.
    """
    table = with_derived_columns(checked_table(frame), chosen)
    found = find_columns([name for name in table.columns if name not in {*variables} - {*chosen.values()}], chosen)
    found = {role: name for role, name in found.items() if role == "bits" or name not in variables}
    if any_sizes:
        sizes = [role for role in SIZES if role in found]
        needed = [*needed, *(("N", "D") if len(sizes) > 1 else sizes)]
    runs = Runs(table, rows=pd.DataFrame(index=table.index), variables=list(variables))
    _leave_out_confirmations(runs)
    _keep_finished(runs, found)
    _add_loss_and_sizes(runs, found, needed)
    check_sizes(runs, chosen)
    for name in extra:
        _add_column(runs, name, name, read_numbers(runs, name, name))
    for role in ("lr", "batch"):
        if role in needed and role not in found:
            raise columns.missing(role, list(table.columns))
        if role in needed:
            _add_positive_column(runs, role, found[role])
        elif role in found and role not in extra:
            _add_setting(runs, role, found[role])
    if "group" in needed:
        _add_groups(runs, found)
    _add_runs_and_seeds(runs, found)
    _warn_of_mixed_versions(runs)
    _warn_of_caveats(runs)
    if runs.rows.empty:
        raise SweepError(f"no row can be used: {'; '.join(runs.left_out)}")
    runs.all_rows = runs.rows
    return runs


def checked_table(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the table with a text name for each column and an index that names each row."""
    table = frame.rename(columns=str)
    if not table.index.is_unique:
        table = table.reset_index(drop=True)
    if not table.columns.is_unique:
        raise SweepError(f"two columns are called '{table.columns[table.columns.duplicated()][0]}'; rename one")
    if table.empty:
        raise SweepError("there are no rows to fit")
    return table


def find_columns(names: list[str], chosen: Mapping[str, str]) -> Found:
    """Find the column of each role: the one that the user named, or else one with a usual name."""
    found = {role: columns.named(name, names) for role, name in chosen.items()}
    unclaimed = [name for name in names if name not in found.values()]
    for role in columns.ALIASES:
        if role not in found and (name := columns.find(role, unclaimed)):
            found[role] = name
    for role in ("loss", *SIZES):
        is_wanted = role in ("loss", "C") or len(found.keys() & SIZES) < 2
        likely = columns.obvious(role, [name for name in names if name not in found.values()])
        if role not in found and is_wanted and len(likely) == 1:
            found[role] = likely[0]
    return found


def holds_states(column: pd.Series) -> bool:
    """Return whether a column says which runs finished. A `status` in which none did may mean something else."""
    return column.name == "state" or bool(_plain_states(column).isin(_FINISHED).any())


def _plain_states(column: pd.Series) -> pd.Series:
    return column.astype(str).str.strip().str.lower()


def _leave_out_confirmations(runs: Runs) -> None:
    if CONFIRMATION in runs.table:
        runs.drop(runs.source(CONFIRMATION).astype(str).str.lower() == "true", "trained to confirm the prediction")


def _keep_finished(runs: Runs, found: Found) -> None:
    if "state" not in found:
        return
    states = _plain_states(runs.table[found["state"]])
    if holds_states(states):
        for state in states[~states.isin(_FINISHED)].unique():
            runs.drop(states.loc[runs.rows.index] == state, state)
    _note_divergence(runs, found, diverged=states == "diverged")
    if len(runs.rows) == 0:
        counts = ", ".join(f"{count} {state}" for state, count in runs.left_out.items())
        raise SweepError(f"no run is done yet ({counts})")


def finished_rows(table: pd.DataFrame, found: Found) -> pd.DataFrame:
    runs = Runs(table, rows=table)
    _keep_finished(runs, found)
    return runs.rows


def _note_divergence(runs: Runs, found: Found, diverged: pd.Series) -> None:
    """Record what diverged runs say about the other runs of their point, although they have no loss to fit."""
    table = runs.table
    point = [table[found[role]].astype(str) for role in (*SIZES, "bits") if role in found]
    point += [table[name].astype(str) for name in runs.variables]
    if "lr" not in found or not point or not diverged.any():
        return
    rates = pd.to_numeric(table[found["lr"]], errors="coerce")
    highest_diverged = rates.where(diverged).groupby(point).transform("max")
    runs.bracketed = list(table.index[rates < highest_diverged])
    if "seed" in found:
        setting = [*point, *(table[found[role]].astype(str) for role in ("lr", "batch") if role in found)]
        counts = diverged.groupby(setting).transform("sum")
        runs.diverged_seeds = {row: int(count) for row, count in counts[counts > 0].items()}


def _add_loss_and_sizes(runs: Runs, found: Found, needed: Sequence[str]) -> None:
    for role in ("loss", *SIZES):
        if role in found and (_is_required(role, found, needed) or _is_all_positive(runs, found[role])):
            _add_positive_column(runs, role, found[role])
    _derive_third_size(runs, needed)
    for role in ("loss", *SIZES):
        if role not in runs.rows and (role == "loss" or role in needed):
            raise columns.missing(role, list(runs.table.columns))


def _is_required(role: str, found: Found, needed: Sequence[str]) -> bool:
    """Return whether the law reads this role, or a size that must be derived from it."""
    if role == "loss" or role in needed:
        return True
    if role == "C":
        return bool(needed) and not ("N" in found and "D" in found)
    return "C" in needed and "C" not in found


def _derive_third_size(runs: Runs, needed: Sequence[str]) -> None:
    """Given two of N, D and C, add the third by C = 6 N D."""
    for role, values in third_size(dict(runs.rows.items())).items():
        runs.rows, runs.derived_size = runs.rows.assign(**{role: values}), role
        if role != "C" or "C" in needed:
            runs.columns[role] = _HOW_DERIVED[role].format(**runs.columns)


def _is_all_positive(runs: Runs, name: str) -> bool:
    try:
        return bool((parse_column(runs.source(name), table_mark(runs.table)) > 0).all())
    except SweepError:
        return False


def read_numbers(runs: Runs, role: str, name: str) -> pd.Series:
    """Read a column's numbers, scaled by the unit in its header. A loss is never scaled."""
    values = parse_column(runs.source(name), table_mark(runs.table))
    if role == "loss":
        return values
    unit = columns.unit_of(name)
    if unit == 1 and role in SIZES and values.max() * columns.unit_in_name(name) < _LARGEST[role]:
        unit = columns.unit_in_name(name)
    if unit is not None:
        return values * unit
    if role in SIZES:
        if values.min() < _SMALLEST_WITHOUT_UNIT:
            raise SweepError(f"the unit in '{name}' is not known; write it as (M), (B) or (1e6), or remove it")
        runs.warnings.append(f"the brackets in '{name}' hold no known unit, so its values are taken as they stand")
    return values


def _add_positive_column(runs: Runs, role: str, name: str) -> None:
    values = read_numbers(runs, role, name)
    wrong = values[values <= 0]
    if not wrong.empty:
        more = f" (and in {wrong.size - 1} more rows)" if wrong.size > 1 else ""
        raise SweepError(f"row {wrong.index[0]}: {name} is {wrong.iloc[0]:g}{more}; it must be above 0")
    _add_column(runs, role, name, values)


def _add_setting(runs: Runs, role: str, name: str) -> None:
    """Add a column that the law can do without, if it holds positive numbers. Rows that leave it blank stay."""
    try:
        values = read_numbers(runs, role, name)
    except SweepError:
        return
    if values.notna().any() and (values.dropna() > 0).all():
        runs.rows = runs.rows.assign(**{role: values})
        runs.columns[role] = name


def _add_column(runs: Runs, role: str, name: str, values: pd.Series) -> None:
    """Add a column of numbers, and leave out the rows that have no finite value in it."""
    runs.rows = runs.rows.assign(**{role: values})
    runs.columns[role] = name
    absent = values.isna() | values.isin([np.inf, -np.inf])
    runs.drop(absent, f"no finite {name} ({some_rows(values.index[absent])})")


def _add_groups(runs: Runs, found: Found) -> None:
    if "bits" not in found:
        raise columns.missing("bits", list(runs.table.columns))
    name = runs.columns["group"] = found["bits"]
    runs.drop(runs.source(name).isna() | (runs.source(name) == ""), f"no {name}")
    runs.rows = runs.rows.assign(group=runs.source(name).map(label))


def _add_runs_and_seeds(runs: Runs, found: Found) -> None:
    for role in ("run", "seed"):
        if role in found:
            runs.columns[role] = found[role]
            runs.rows = runs.rows.assign(**{role: runs.source(found[role]).fillna("").map(label)})
    if "run" in runs.rows:
        runs.drop(runs.rows.duplicated() & (runs.rows.run != ""), "the same run as another row")


def _warn_of_mixed_versions(runs: Runs) -> None:
    for name, what in _VERSIONS.items():
        if name not in runs.table:
            continue
        versions = {version for cell in runs.source(name).dropna() for version in str(cell).split("+")}
        if len(versions) > 1:
            runs.warnings.append(
                f"the runs come from {len(versions)} versions of the {what} (column {name}), so may not be comparable"
            )


def _warn_of_caveats(runs: Runs) -> None:
    """Name the rows that may not be what they claim. They are fitted all the same."""
    if "caveat" not in runs.table:
        return
    caveats = runs.source("caveat").dropna().astype(str)
    caveats = caveats[caveats != ""]
    if not caveats.empty:
        runs.warnings.append(
            f"a caveat is on {some_rows(caveats.index)} (the first: {caveats.iloc[0]}); train those again with a new "
            "trainer.version, leave them out with --where, or clear it with `sweep accept`"
        )
