"""Fitting a loss law, with its intervals, back-test and warnings."""

import re
from typing import Any

import numpy as np

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws import checks, uncertainty
from sweep_tool.laws.builtin import in_order
from sweep_tool.laws.columns import find
from sweep_tool.laws.data import Runs, label
from sweep_tool.laws.law import Law
from sweep_tool.laws.points import keep_best, keep_winners
from sweep_tool.laws.result import Fit, make_fit
from sweep_tool.laws.solver import Objective

_MAX_CELLS = 2_000_000  # rows times draws


def bits_of_groups(runs: Runs) -> dict[str, float]:
    """From the group's name if it is a number, else from a column of bits, else from a number in the name."""
    column = find("bits", [name for name in runs.table.columns if runs.table[name].dtype.kind in "iuf"])
    listed = runs.source(column).groupby(runs.rows.group).median() if column else {}
    found = {}
    for group in in_order(runs.rows.group):
        number = re.search(r"\d+(\.\d+)?", group)
        if number and (number[0] == group or group not in listed):
            found[group] = float(number[0])
        elif group in listed:
            found[group] = float(listed[group])
    return found


def choose_reference(runs: Runs, named: Any) -> str:
    groups = in_order(runs.rows.group)
    if named is not None:
        if label(named) not in groups:
            raise SweepError(f"--reference: no run has {runs.columns['group']} {named}{suggest(label(named), groups)}")
        return label(named)
    bits = bits_of_groups(runs)
    highest = [group for group in bits if bits[group] == max(bits.values())]
    if len(highest) > 1:  # as when a table lists an FP4 group under 16 bits
        highest = [group for group in highest if f"{bits[group]:g}" in group]
    if len(highest) != 1:
        raise SweepError(f"cannot tell which of {', '.join(groups)} is full precision; name it with --reference")
    return highest[0]


def select_rows(runs: Runs, law: Law) -> None:
    keep_winners(runs)
    sizes = [name for name in ("N", "D") if name in runs.rows and law.name == "power"]
    keep_best(runs, [*law.inputs, *sizes])


def fit_loss_law(law: Law, runs: Runs, objective: Objective, draws: int, details: dict[str, Any]) -> Fit:
    """`details` is what else a saved fit needs in order to rebuild the law."""
    rows = runs.rows
    optimum = uncertainty.optimise(law, rows, objective)
    model = optimum.model
    sampled = model.params(
        uncertainty.bootstrap(optimum, rows, objective, min(draws, max(100, _MAX_CELLS // len(rows))))
    )
    tests = uncertainty.backtests(law, rows, objective)
    warnings = [
        *checks.of_design(law.inputs, rows),
        *checks.of_parameters(law, optimum, sampled, rows.loss.min()),
        *checks.of_outliers(law, optimum, rows, objective, sampled),
    ]
    if not tests:
        warnings.append("there are too few runs for a back-test, so intervals leave out the error of extrapolating")
    elif (error := tests[0].summary()["mean_error"]) > 0.05:
        warnings.append(
            f"the back-test misses the largest runs by {error:.1%} on average, so do not extrapolate this fit"
        )
    residuals = np.log(model.values(optimum.best)[0] / rows.loss.to_numpy())
    details = details | {
        "objective": vars(objective),
        "noise": uncertainty.noise_width(residuals, len(model.names)),
        "drift": uncertainty.drift(tests),
        "ranges": uncertainty.ranges(law, rows),
        "bits": bits_of_groups(runs) if "group" in rows else None,
    }
    best = {name: values[0] for name, values in model.params(optimum.best).items()}
    backtest = tests[0].summary() if tests else None
    return make_fit(law.name, law.formula, runs, best, sampled, optimum.totals[0], backtest, warnings, details)
