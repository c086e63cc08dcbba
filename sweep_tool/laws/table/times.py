"""The measured times of a table's runs, and a speed law for each kind of GPU."""

from contextlib import suppress

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.speed import GPUS, Speed, bears_on_speed, fit_speed
from sweep_tool.laws.table.groups import label
from sweep_tool.laws.table.numbers import parse_column, table_mark
from sweep_tool.laws.table.runs import Runs
from sweep_tool.roles import Role


def speeds_of(runs: Runs, flops: pd.Series) -> list[Speed]:
    """The first is for the kind of GPU that the largest run had. `flops` has those of `runs.all_rows`."""
    roles, table = runs.roles, runs.table.loc[runs.all_rows.index]
    if (column := roles.name(Role.GPU_HOURS)) is None or "N" not in runs.all_rows or runs.is_size_assumed:
        return []
    try:
        hours = parse_column(table[column], table_mark(runs.table))
    except SweepError:
        return []
    kinds = table[name].fillna("").astype(str) if (name := roles.name(Role.GPU_KIND)) else pd.Series("", table.index)
    timed = pd.DataFrame({"N": runs.all_rows.N, "C": flops, "hours": hours})[hours.between(0, np.inf, "neither")]
    found = []
    for kind, own in timed.sort_values("C", ascending=False, kind="stable").groupby(kinds, sort=False):
        settings = _settings(runs, table.loc[own.index])
        found.append(fit_speed(str(kind), own.N.to_numpy(), own.C.to_numpy(), own.hours.to_numpy(), settings, roles))
    return found


def _settings(runs: Runs, table: pd.DataFrame) -> dict[str, list[float] | list[str]]:
    """Take the law's variables, and what bears on speed whether it changes the loss or not."""
    roles = runs.roles
    others = filter(None, map(roles.name, (Role.SEQ_LEN, Role.BATCH, Role.GPUS, Role.PRECISION)))
    found: dict[str, list[float] | list[str]] = {}
    for name in dict.fromkeys([*runs.variables, *others]):
        role = roles.of(name)
        if not bears_on_speed(role) or table[name].isna().any():
            continue
        if role in (Role.PRECISION, Role.CATEGORY):
            found[name] = table[name].map(label).tolist()
            continue
        with suppress(SweepError):
            numbers = parse_column(table[name], table_mark(runs.table))
            if (numbers > 0).all():
                found[GPUS if role is Role.GPUS else name] = numbers.tolist()
    return found
