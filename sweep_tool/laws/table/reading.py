"""From a table to runs: finds the columns, reads their numbers, and leaves out the rows that cannot be used."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.catalogue import CONFIRMATION
from sweep_tool.laws.options import KNOWN, LawSpec
from sweep_tool.laws.table.columns import (
    ROLE_OF_SYMBOL,
    checked_table,
    columns_by_symbol,
    missing,
    with_derived_columns,
)
from sweep_tool.laws.table.compute import SIZES, third_size
from sweep_tool.laws.table.groups import label
from sweep_tool.laws.table.numbers import parse_column, table_mark
from sweep_tool.laws.table.runs import Runs, some_rows
from sweep_tool.names import unit_in_name, unit_of
from sweep_tool.roles import ENDED_WELL, SCALES, Role, Roles
from sweep_tool.roles.guessing import has_usual_name
from sweep_tool.roles.values import state_word

# Checks of N, D and C against each other and against common sense. Each message names the column.

_USUAL_RATIO = 10  # attention, embeddings and sparse experts keep C within this factor of 6 N D
_STEADY_RATIO = 3  # a ratio that varies by less than this factor may come from a unit
_FEWEST = {"N": 1e3, "D": 1e4, "C": 1e7}  # a largest value below this suggests a unit, such as millions
_MOST = {"N": 1e13, "D": 1e15}  # a median above this suggests another quantity
_NOUNS = {"N": "parameters", "D": "tokens", "C": "FLOPs"}
_FEWEST_TOKENS_PER_PARAMETER = 0.2
_RISING = 0.5  # a rank correlation of the loss with compute


def check_sizes(runs: Runs, spec: LawSpec) -> None:
    """Refuse a column that seems to hold something else, unless the user has named the sizes."""
    if runs.rows.empty:
        return
    if {"N", "D", "C"} <= set(runs.rows):
        _check_compute(runs, is_named=runs.roles.name(Role.FLOPS) in runs.roles.declared)
    doubts = list(_doubts(runs.rows, runs.columns))
    is_named = bool(spec.params) or not runs.roles.declared.isdisjoint(runs.roles.names(*SCALES))
    is_of_a_sweep = "swept" in runs.table.attrs or not spec.has_losses
    if doubts and not (is_named or is_of_a_sweep):
        raise SweepError(f"{doubts[0]}. If it is right as it stands, say so by naming it with that option")
    runs.warnings.extend(doubts)
    if "loss" in runs.rows and rises_with_compute(runs.rows):
        loss = runs.columns["loss"]
        runs.warnings.append(f"{loss} rises with compute, and the built-in laws fall; if higher is better, use --score")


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


def rises_with_compute(rows: pd.DataFrame) -> bool:
    """A table without FLOPs is judged by the size that it has."""
    size = next((rows[role] for role in ("C", "N", "D") if role in rows), None)
    return (
        size is not None
        and size.nunique() > 3
        and rows.loss.nunique() > 1
        and rows.loss.rank().corr(size.rank()) > _RISING
    )


# The main part.

VERSIONS = {"code_version": "code", "data_version": "data"}
_SMALLEST_WITHOUT_UNIT = 1e4  # a smaller size must be in millions or the like
_LARGEST = {"N": 1e14, "D": 1e16, "C": 1e30}
_HOW_DERIVED = {"C": "6 * {N} * {D}", "D": "{C} / (6 * {N})", "N": "{C} / (6 * {D})"}

Found = Mapping[str, str]  # the table's column for each symbol that it has one for


def read_runs(
    frame: pd.DataFrame, spec: LawSpec, *, needed: Sequence[str], extra: Sequence[str] = (), any_sizes: bool = False
) -> Runs:
    """Read the finished runs of a table, apart from their variables.

    `needed` has the symbols that the law cannot do without, besides the loss. `extra` has the other columns that a
    formula reads. With `any_sizes`, the law reads whichever of N, D and C the table has.
    """
    table = with_derived_columns(checked_table(frame), spec.roles.name(Role.LOSS), spec.arms)
    found = columns_by_symbol(spec.roles, apart_from=spec.variables)
    if not spec.has_losses:
        found.pop("loss", None)
    if any_sizes:
        sizes = [role for role in SIZES if role in found]
        needed = [*needed, *(("N", "D") if len(sizes) > 1 else sizes)]
    runs = Runs(table, spec.roles, rows=pd.DataFrame(index=table.index), variables=list(spec.variables))
    _leave_out_confirmations(runs)
    _keep_finished(runs, found)
    _add_loss_and_sizes(runs, found, needed)
    if spec.has_losses and "loss" not in runs.rows:
        raise missing(Role.LOSS, runs.roles, table)
    check_sizes(runs, spec)
    for name in extra:
        _add_column(runs, name, name, read_numbers(runs, name, name))
    for role in ("lr", "batch"):
        if role in needed and role not in found:
            raise missing(ROLE_OF_SYMBOL[role], runs.roles, table)
        if role in needed:
            _add_positive_column(runs, role, found[role])
        elif role in found and role not in extra:
            _add_setting(runs, role, found[role])
    _add_runs_and_seeds(runs, found)
    _check_one_version(runs)
    _leave_out_held_rows(runs)
    if len(runs.rows) == 0:
        raise SweepError(f"no row can be used: {'; '.join(runs.left_out)}")
    runs.all_rows = runs.rows
    return runs


def _leave_out_confirmations(runs: Runs) -> None:
    if CONFIRMATION in runs.table:
        runs.drop(runs.source(CONFIRMATION).astype(str).str.lower() == "true", "trained to confirm the prediction")


def states_of(table: pd.DataFrame, roles: Roles) -> pd.Series:
    """Say what became of each run. Of several columns, the first that reports a setback counts."""
    states = pd.Series(ENDED_WELL, table.index)
    for name in roles.names(Role.STATE):
        texts = table[name].map(str)
        own = texts.map({text: state_word(name, text) for text in texts.unique()})
        states = states.where(states != ENDED_WELL, own)
    return states


def _keep_finished(runs: Runs, found: Found) -> None:
    states = states_of(runs.table, runs.roles)
    for state in states[states != ENDED_WELL].unique():
        runs.drop(states.loc[runs.rows.index] == state, state)
    _note_divergence(runs, found, diverged=states == "diverged")
    if len(runs.rows) == 0:
        counts = ", ".join(f"{count} {state}" for state, count in runs.left_out.items())
        raise SweepError(f"no run is done yet ({counts})")


def finished_rows(table: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    runs = Runs(table, roles, rows=table)
    _keep_finished(runs, columns_by_symbol(roles))
    return runs.rows


def _note_divergence(runs: Runs, found: Found, diverged: pd.Series) -> None:
    """Record what diverged runs say about the other runs of their point, although they have no loss to fit."""
    table = runs.table
    point = [table[found[role]].astype(str) for role in SIZES if role in found]
    point += [table[name].astype(str) for name in runs.variables]
    if "lr" not in found or not point or not diverged.any():
        return
    rates = pd.to_numeric(table[found["lr"]], errors="coerce")
    highest_diverged = rates.where(diverged).groupby(point).transform("max")
    runs.bracketed = list(table.index[rates < highest_diverged])
    if runs.roles.names(Role.SEED):
        setting = [*point, *(table[found[role]].astype(str) for role in ("lr", "batch") if role in found)]
        counts = diverged.groupby(setting).transform("sum")
        runs.diverged_seeds = {row: int(count) for row, count in counts[counts > 0].items()}


def _add_loss_and_sizes(runs: Runs, found: Found, needed: Sequence[str]) -> None:
    for role in ("loss", *SIZES):
        if role in found and (_is_required(role, found, needed) or _is_all_positive(runs, found[role])):
            _add_positive_column(runs, role, found[role])
    _derive_third_size(runs, needed)
    for role in (role for role in SIZES if role in needed):
        is_in_doubt = role == runs.derived_size and ROLE_OF_SYMBOL[role] in runs.roles.tied and role != "C"
        if role not in runs.rows or is_in_doubt:
            raise missing(ROLE_OF_SYMBOL[role], runs.roles, runs.table)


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
    unit = unit_of(name)
    if unit == 1 and role in SIZES and values.max() * unit_in_name(name) < _LARGEST[role]:
        unit = unit_in_name(name)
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


def _add_runs_and_seeds(runs: Runs, found: Found) -> None:
    seeds = runs.roles.names(Role.SEED)
    for symbol, names in (("run", [found["run"]] if "run" in found else []), ("seed", seeds)):
        if names:
            first, *others = (runs.source(name).fillna("").map(label).astype(str) for name in names)
            runs.columns[symbol] = names[0]
            runs.rows = runs.rows.assign(**{symbol: first.str.cat(others, sep=",") if others else first})
    if "run" in runs.rows:
        told_apart = runs.rows.assign(**{name: runs.source(name).map(str) for name in runs.variables})
        runs.drop(told_apart.duplicated() & (runs.rows.run != ""), "the same run as another row")


def _check_one_version(runs: Runs) -> None:
    """Each source has its own names for versions, and each dataset has its own version."""
    apart = [name for name in ("source", KNOWN, *runs.roles.names(Role.CATEGORY)) if name in runs.table]
    for name, what in VERSIONS.items():
        if name not in runs.table or name in runs.roles.declared:
            continue
        keys = [runs.source(each).map(str) for each in apart if what == "data" or each in ("source", KNOWN)]
        cells = runs.source(name).dropna().map(str)
        for _, own in cells.groupby([key[cells.index] for key in keys]) if keys else [("", cells)]:
            if len(versions := sorted({version for cell in own for version in cell.split("+")})) > 1:
                raise SweepError(
                    f"the runs come from {len(versions)} versions of the {what}; fit one, as with --where "
                    f"'{name} == \"{versions[0]}\"', or if they are comparable, add --role {name}=ignore"
                )


def _leave_out_held_rows(runs: Runs) -> None:
    """Sweep's own results say which rows count. In those of earlier releases, no row with a caveat does."""
    if "caveat" in runs.table and "run_id" in runs.table and "caveat" not in runs.roles.declared:
        has_caveat = runs.source("caveat").fillna("") != ""
        is_held = runs.source("held").astype(str).str.lower() == "true" if "held" in runs.table else has_caveat
        runs.drop(is_held, "held for its caveat")
