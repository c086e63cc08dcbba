"""Runs from another table, renamed so that they can be fitted with a sweep's own."""

from collections.abc import Mapping, Sequence

import pandas as pd

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws.options import KNOWN, split_names
from sweep_tool.laws.table import columns
from sweep_tool.laws.table.compute import SIZES, third_size
from sweep_tool.laws.table.derived import with_derived_columns
from sweep_tool.laws.table.reading import checked_table, find_columns, finished_rows, read_numbers
from sweep_tool.laws.table.runs import Runs

LOSS = "known loss"  # its column, until `with_known` gives it the sweep's name


def renamed(table: pd.DataFrame, *, roles: Mapping[str, str], others: Sequence[str], loss: str) -> pd.DataFrame:
    """Return a table's finished runs with the sweep's names for its columns, and its sizes in plain units.

    `roles` has the sweep's column for each role. `others` has the further columns that its law reads. `loss` is the
    sweep's name or expression for the loss, which is preferred if the table has it.
    """
    table = checked_table(table)
    table = _with_loss(table, loss)
    found = find_columns([name for name in table.columns if name not in others], {"loss": LOSS})
    table = finished_rows(table, found)
    runs = Runs(table, rows=table)
    sizes = {role: read_numbers(runs, role, found[role]) for role in SIZES if role in found}
    sizes |= third_size(sizes)
    new = {LOSS: read_numbers(runs, "loss", LOSS)}
    for role in (role for role in SIZES if role in roles):
        if role not in sizes:
            raise columns.missing(role, list(table.columns))
        new[roles[role]] = sizes[role]
    old_names = {name: _column_for(name, table) for name in [*split_names(roles.get("group")), *others]}
    old_names |= {roles[role]: found[role] for role in ("lr", "batch") if role in roles and role in found}
    new |= {name: table[old] for name, old in old_names.items()}
    used = {*old_names.values(), *(found[role] for role in (*SIZES, "loss", "state") if role in found)}
    return table.drop(columns=list(used)).assign(**new)


def _with_loss(table: pd.DataFrame, loss: str) -> pd.DataFrame:
    names = list(table.columns)
    if alike := [loss] if loss in names else columns.alike(loss, names):
        return table.rename(columns={alike[0]: LOSS})
    if any(char in loss for char in "+-*^(") and loss in (derived := with_derived_columns(table, {"loss": loss})):
        return derived.rename(columns={loss: LOSS})
    found = find_columns(names, {})
    if "loss" not in found:
        raise SweepError(f"no column is clearly the loss; call it {loss}{suggest(loss, names)}")
    return table.rename(columns={found["loss"]: LOSS})


def _column_for(name: str, table: pd.DataFrame) -> str:
    if found := columns.counterpart(name, list(table.columns)):
        return found
    raise SweepError(f"the law reads {name}, and there is no such column; add it{suggest(name, table.columns)}")


def with_known(own: pd.DataFrame, known: pd.DataFrame, loss: str) -> pd.DataFrame:
    """Stack a sweep's runs and known ones, whose column `KNOWN` names their sources. `loss` is the sweep's column."""
    if own.empty:
        return known.rename(columns={LOSS: loss})
    own = with_derived_columns(own, {"loss": loss})
    if "run_id" in known and "run_id" in own:
        known = known[~known.run_id.isin(own.run_id)]
    known = known.rename(columns={LOSS: columns.named(loss, own.columns)})
    marks = {name: value for name, value in {"state": "done", "best": True}.items() if name in own}
    joined = pd.concat([own.assign(**{KNOWN: ""}), known.assign(**marks)])
    joined.attrs = own.attrs
    return joined
