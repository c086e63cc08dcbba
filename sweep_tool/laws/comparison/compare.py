"""Comparing recipes with a reference in three ways: at matched settings, by model size and by compute."""

from sweep_tool.errors import SweepError
from sweep_tool.laws.comparison import multipliers
from sweep_tool.laws.comparison.paired import paired
from sweep_tool.laws.comparison.verdict import IN_COMPUTE, IN_TOKENS, verdict
from sweep_tool.laws.comparison.views import AtCompute, AtSize, Comparison
from sweep_tool.laws.points import merge_close
from sweep_tool.laws.runs import Runs

MAX_RECIPES = 40


def compare(runs: Runs, reference: str) -> Comparison:
    """Compare the recipes in the rows' column `group`. Each row must be the best setting of its point."""
    rows, column = runs.rows, runs.columns["group"]
    count = rows.group.nunique()
    if count == 1:
        raise SweepError(f"every finished run has {column} {reference}, so there is nothing to compare it with")
    if count > MAX_RECIPES:
        raise SweepError(
            f"{column} has {count} values, and at most {MAX_RECIPES} recipes are compared; select some with --where"
        )
    sizes = merge_close(rows.N, multipliers.SAME)
    others = {f"also {name}": runs.source(name).astype(str) for name in runs.ignored}
    settings = rows.assign(N=sizes, D=merge_close(rows.D, multipliers.SAME), **others)
    at_sizes, at_budgets = multipliers.by_size(rows, sizes, reference), multipliers.by_compute(rows, reference)
    if len(at_sizes.weights) == count - 1:
        sentence = verdict(at_sizes, reference, IN_TOKENS)
    else:  # some recipe shares no size with the reference
        sentence = verdict(at_budgets, reference, IN_COMPUTE)
    return Comparison(
        column=column,
        reference=reference,
        verdict=sentence,
        paired=paired(settings, ["N", "D", *others], reference),
        by_size=[
            AtSize(recipe=recipe, n_params=size, multiplier=found.value, low=found.low, high=found.high)
            for recipe, size, found in at_sizes.entries()
        ],
        by_compute=[
            AtCompute(recipe=recipe, flops=flops, multiplier=found.value, low=found.low, high=found.high)
            for recipe, flops, found in at_budgets.entries()
        ],
    )
