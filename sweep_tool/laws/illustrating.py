"""Choosing the panels of a fit's figure."""

import numpy as np

from sweep_tool.laws.answers.answers import Limits
from sweep_tool.laws.answers.loss import FittedLaw
from sweep_tool.laws.answers.panels import (
    Comparison,
    DifferenceByCompute,
    MultipliersByCompute,
    MultipliersBySize,
    PairedDifferences,
    Panel,
    ScoreByCompute,
    ScoreByLoss,
)
from sweep_tool.laws.result import Fit, can_compare, restore
from sweep_tool.laws.table.compute import ARGUMENT_OF_ROLE


def panels_of(fit: Fit) -> list[Panel]:
    """List the panels that suit the fit's comparison and its law, each with its data."""
    chosen: list[Panel] = []
    answers = restore(fit)
    if comparison := fit.comparison:
        if can_compare(fit) and isinstance(answers, FittedLaw):
            chosen.append(_difference_panel(comparison, answers))
        if comparison["paired"]:
            chosen.append(PairedDifferences(comparison))
        if comparison["by_size"]:
            chosen.append(MultipliersBySize(comparison))
        if len({entry["flops"] for entry in comparison["by_compute"]}) > 1:
            chosen.append(MultipliersByCompute(comparison))
    if fit.scores:
        chosen.append(ScoreByLoss())
        if None not in fit.scores[-1]["_observed"]["flops"]:
            chosen.append(ScoreByCompute())
    return chosen + answers.panels()


def _difference_panel(comparison: Comparison, law: FittedLaw) -> DifferenceByCompute:
    rows, at, key = law.estimate.rows, comparison["at"], law.differences.key
    given = {role: at[ARGUMENT_OF_ROLE[role]] for role in law.known_sizes}
    run = law.run_of_each_arm(given, Limits())[comparison["reference"]]
    curves = law.differences.curve(run, np.geomspace(rows.C.min(), max(3 * rows.C.max(), 1.5 * run["C"]), 40))
    losses = rows.pivot_table("loss", list(dict.fromkeys([*law.law.sizes, "C"])), key, "min")
    pairs = (losses.div(losses.pop(comparison["reference"]), axis=0) - 1).stack().dropna().rename("difference")
    return DifferenceByCompute(comparison, curves, pairs.reset_index().rename(columns={key: "arm", "C": "flops"}))
