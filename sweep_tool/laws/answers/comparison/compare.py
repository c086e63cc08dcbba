"""Comparing recipes with a reference in three ways: at matched settings, by model size and by compute."""

from dataclasses import replace

from sweep_tool.errors import SweepError
from sweep_tool.laws.answers.comparison import multipliers
from sweep_tool.laws.answers.comparison.paired import paired
from sweep_tool.laws.answers.comparison.verdict import IN_COMPUTE, IN_TOKENS, has_winner, verdict
from sweep_tool.laws.answers.comparison.views import AtCompute, AtSize, Comparison
from sweep_tool.laws.model.general import GeneralLaw
from sweep_tool.laws.options import ARMS
from sweep_tool.laws.table.points import merge_close
from sweep_tool.laws.table.runs import Runs


def compare(law: GeneralLaw, runs: Runs) -> Comparison:
    """Compare the law's arms. Each row must be the best setting of its point."""
    assert law.arms
    reference, rows, column = law.arms.reference, runs.rows.assign(arm=runs.rows[law.arms.key]), runs.columns[ARMS]
    count = rows.arm.nunique()
    if count == 1:
        raise SweepError(f"every finished run has {column} {reference}, so there is nothing to compare it with")
    setting = {role: merge_close(rows[role], multipliers.SAME) for role in law.sizes}
    setting |= {key: rows[key] for key in law.keys(rows) if key not in (*law.sizes, law.arms.key)}
    if law.sizes not in (["N", "D"], ["C"]):
        raise SweepError(f"recipes are compared by compute, or by both size and tokens; use --variables {column}")
    at_budgets = multipliers.by_compute(law, rows, reference)
    at_sizes = replace(at_budgets, weights={})
    if "N" in law.sizes:
        at_sizes = multipliers.by_size(law, rows, multipliers.size_classes(rows.N), reference)
    pairs = paired(rows.assign(**setting), list(setting), reference)
    shares_sizes = len(at_sizes.weights) == count - 1
    # Each size has only a few runs, so a gain that the matched runs show may be clear only in compute.
    pairs_differ = any(each["low"] and each["high"] and each["low"] * each["high"] > 0 for each in pairs)
    if shares_sizes and (has_winner(at_sizes) or not (pairs_differ and has_winner(at_budgets))):
        sentence = verdict(at_sizes, at_budgets, reference, IN_TOKENS)
    else:
        sentence = verdict(at_budgets, at_budgets, reference, IN_COMPUTE)
    return Comparison(
        column=column,
        reference=reference,
        verdict=sentence,
        paired=pairs,
        by_size=[
            AtSize(recipe=recipe, n_params=size, multiplier=found.value, low=found.low, high=found.high)
            for recipe, size, found in at_sizes.entries()
        ],
        by_compute=[
            AtCompute(recipe=recipe, flops=flops, multiplier=found.value, low=found.low, high=found.high)
            for recipe, flops, found in at_budgets.entries()
        ],
    )
