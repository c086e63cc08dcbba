"""Several tables as one. Each may name its columns in its own way, and the column `source` tells them apart."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from sweep_tool.errors import Origin, SweepError, suggest
from sweep_tool.laws.options import KNOWN, Options, split_names
from sweep_tool.laws.table.columns import (
    ROLE_OF_SYMBOL,
    checked_table,
    columns_by_symbol,
    missing,
    roles_of,
    with_derived_columns,
)
from sweep_tool.laws.table.compute import SIZES, third_size
from sweep_tool.laws.table.reading import finished_rows, read_numbers, states_of
from sweep_tool.laws.table.runs import Runs
from sweep_tool.names import column_named, columns_like
from sweep_tool.roles import SCALES, Role, Roles, overriding
from sweep_tool.roles.hints import counterpart

# The column that each role has in the joined table.
COMMON_NAMES = {
    Role.SIZE: "n_params",
    Role.TOKENS: "tokens",
    Role.FLOPS: "flops",
    Role.LOSS: "loss",
    Role.PRECISION: "bits",
    Role.LR: "lr",
    Role.BATCH: "batch_size",
    Role.RUN: "run_id",
    Role.SEED: "seed",
    Role.GPU_HOURS: "gpu_hours",
    Role.GPUS: "gpus",
    Role.GPU_KIND: "gpu_kind",
}
KNOWN_LOSS = "known loss"  # the column of known runs' losses, until `with_known` gives it the sweep's name


class Part(NamedTuple):
    table: pd.DataFrame
    options: Options  # a column that they name and that the table lacks is searched for


def join(parts: Mapping[str, Part], options: Options) -> tuple[pd.DataFrame, Options]:
    """Stack tables, given by the names of their sources. Return the options too, with the joined columns' names."""
    tables, swept = [], []
    declared: dict[str, Role] = {}
    unused = {name for part in parts.values() for name in replace(part.options, by=None).declared}
    new_names: dict[str, str] = {}
    for source, part in parts.items():
        try:
            table = checked_table(part.table)
            named = replace(part.options, by=None).declared
            own = {name: role for name, role in named.items() if _has(table, name, role)}
            table = with_derived_columns(table, part.options.loss if part.options.loss in own else None)
            roles = roles_of(table, own)
            by_role = _by_role(table, roles, needs_loss=not options.score)
        except SweepError as error:
            raise Origin(source).error(str(error)) from None
        unused -= set(own)
        # Sizes and precisions keep their own names too, for --where.
        renamed = {roles.main[role]: COMMON_NAMES[role] for role in by_role.keys() - {*SCALES, Role.PRECISION}}
        new_names |= renamed
        declared |= {name: roles.by_name[name] for name in roles.declared if name not in roles.main.values()}
        declared |= {name: role for role, name in roles.main.items() if name in roles.declared and role not in by_role}
        declared |= {
            roles.main[role]: Role.IGNORE for role in by_role.keys() & roles.main.keys() & {*SCALES, Role.PRECISION}
        }
        swept += table.attrs.get("swept", [])
        common = {COMMON_NAMES[role]: values for role, values in by_role.items()}
        states = states_of(table, roles)
        table = _without(table, [*renamed, *roles.names(Role.STATE)]).assign(**common, state=states, source=source)
        tables.append(table.set_axis([f"{source}:{row}" for row in table.index]))
    if unused:
        raise SweepError(f"no source has the column '{min(unused)}'")
    if any("best" in table for table in tables):  # a row that was not tuned is the best of its point
        tables = [table if "best" in table else table.assign(best=True) for table in tables]
    joined = pd.concat(tables)
    joined.attrs = {"swept": swept, "is_joined": True}

    def common_name(role: Role) -> str | None:
        return COMMON_NAMES[role] if COMMON_NAMES[role] in joined else None

    read = {*COMMON_NAMES.values(), *split_names(options.variables), options.by, options.compare}
    return joined, replace(
        options,
        roles={name: role for name, role in declared.items() if role is not Role.IGNORE or name not in read},
        variables=",".join(new_names.get(name, name) for name in split_names(options.variables)) or None,
        n=common_name(Role.SIZE),
        d=common_name(Role.TOKENS),
        c=common_name(Role.FLOPS),
        loss=common_name(Role.LOSS),
        lr=common_name(Role.LR),
        batch=common_name(Role.BATCH),
        run=common_name(Role.RUN),
    ).for_columns(joined.columns)


def _without(table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Drop columns. The copy joins the rest into blocks, or pandas would warn at each column added to a wide table."""
    return table.drop(columns=columns).copy()


def _has(table: pd.DataFrame, name: str, role: Role) -> bool:
    try:
        column_named(name, with_derived_columns(table, name if role is Role.LOSS else None).columns)
    except SweepError:
        return False
    return True


def _by_role(table: pd.DataFrame, roles: Roles, *, needs_loss: bool = True) -> dict[Role, pd.Series]:
    """Return the column of each common role, with numbers in plain units and all of N, D and C where two are."""
    found, runs = columns_by_symbol(roles), Runs(table, roles, rows=table)
    if needs_loss and "loss" not in found:
        raise missing(Role.LOSS, roles, table)
    numbers = {symbol: read_numbers(runs, symbol, found[symbol]) for symbol in ("loss", *SIZES) if symbol in found}
    numbers |= third_size(numbers)
    others = {role: table[roles.main[role]] for role in COMMON_NAMES if role in roles.main}
    return others | {ROLE_OF_SYMBOL[symbol]: values for symbol, values in numbers.items()}


def under_own_names(
    table: pd.DataFrame, own: Roles, loss: str, *, read: Sequence[str], tuned: Sequence[str]
) -> pd.DataFrame:
    """Return another table's finished runs with a sweep's names for its columns, and its sizes in plain units.

    `loss` is the sweep's name or expression for the loss, which is preferred if the table has it. The table must have
    the columns that the law `read`s, and may have the `tuned` ones.
    """
    table = _with_known_loss(checked_table(table), loss)
    shared = {name: own.by_name[name] for name in own.declared if name in table}
    roles = roles_of(table, overriding({KNOWN_LOSS: Role.LOSS}, shared), settings=read)
    diverged = table[states_of(table, roles) == "diverged"].assign(**{KNOWN_LOSS: np.inf})  # they show the edge
    table = pd.concat([finished_rows(table, roles), diverged]) if len(diverged) else finished_rows(table, roles)
    by_role = _by_role(table, roles)
    new = {KNOWN_LOSS: by_role[Role.LOSS]}
    used = {*(roles.main[role] for role in (*SCALES, Role.LOSS) if role in roles.main), *roles.names(Role.STATE)}
    for name in (*read, *tuned):
        role = own.of(name)
        if role in SCALES and name == own.name(role):
            if role not in by_role:
                raise missing(role, roles, table)
            new[name] = by_role[role]
        elif old := counterpart(name, role, list(table.columns), roles):
            new[name] = table[old]
            used.add(old)
        elif name in read:
            raise SweepError(f"the law reads {name}, and there is no such column; add it{suggest(name, table.columns)}")
    return _without(table, list(used)).assign(**new)


def _with_known_loss(table: pd.DataFrame, loss: str) -> pd.DataFrame:
    names = list(table.columns)
    if alike := [loss] if loss in names else columns_like(loss, names):
        return table.rename(columns={alike[0]: KNOWN_LOSS})
    if any(char in loss for char in "+-*^(") and loss in (derived := with_derived_columns(table, loss)):
        return derived.rename(columns={loss: KNOWN_LOSS})
    if found := roles_of(table, {}).name(Role.LOSS):
        return table.rename(columns={found: KNOWN_LOSS})
    raise SweepError(f"no column is clearly the loss; call it {loss}{suggest(loss, names)}")


def with_known(own: pd.DataFrame, known: pd.DataFrame, loss: str) -> pd.DataFrame:
    """Stack a sweep's runs and known ones, whose column `KNOWN` names their sources. `loss` is the sweep's column."""
    if own.empty:
        return known.rename(columns={KNOWN_LOSS: loss})
    own = with_derived_columns(own, loss)
    if "run_id" in known and "run_id" in own:
        known = known[~known.run_id.isin(own.run_id)]
    known = known.rename(columns={KNOWN_LOSS: column_named(loss, own.columns)})
    marks = {name: value for name, value in {"state": "done", "best": True}.items() if name in own}
    joined = pd.concat([own.assign(**{KNOWN: ""}), known.assign(**marks)])
    joined.attrs = own.attrs
    return joined
