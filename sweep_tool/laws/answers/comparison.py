"""Comparing arms with a reference in three ways: at matched settings, by model size and by compute."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError, first_few
from sweep_tool.laws.answers import multipliers
from sweep_tool.laws.answers.multipliers import Bounded, Multipliers
from sweep_tool.laws.answers.panels import AtCompute, AtSize, Comparison, Paired
from sweep_tool.laws.estimate import Array
from sweep_tool.laws.model.general import GeneralLaw
from sweep_tool.laws.options import ARMS
from sweep_tool.laws.table.points import merge_close
from sweep_tool.laws.table.runs import Runs
from sweep_tool.suffixes import abbreviated

# Arms compared only where both were run, so that missing runs favour neither. This needs no law.


def paired(rows: pd.DataFrame, setting: Sequence[str], reference: str) -> list[Paired]:
    """Compare each arm with the reference, where they agree in the columns `setting`."""
    from scipy.special import stdtrit

    losses = rows.pivot_table(values="loss", index=list(setting), columns="arm", sort=False)
    found: list[Paired] = []
    for arm in losses.columns.drop(reference):
        differences = (losses[arm] - losses[reference]).dropna()
        if differences.empty:
            continue
        count, mean = len(differences), float(differences.mean())
        entry = Paired(recipe=arm, pairs=count, difference=mean, low=None, high=None)
        if count > 1:
            width = float(stdtrit(count - 1, 0.975) * differences.std() / np.sqrt(count))
            entry["low"], entry["high"] = mean - width, mean + width
        found.append(entry)
    return found


# A comparison in one sentence: who wins, by how much, and whether the gain shrinks with scale.

_TREND_CONFIDENCE = 0.975  # so that at most 5% of constant gains are said to change; `benchmarks/comparison.py` checks
_SMALLEST_CHANGE = 0.03  # in a log multiplier, from the smallest budget to the largest


class Wording(NamedTuple):
    resource: str
    scale: Callable[[float], str]


IN_TOKENS = Wording("tokens", lambda size: f"{abbreviated(size) or f'{size:.3g}'} parameters")
IN_COMPUTE = Wording("compute", lambda flops: f"{flops:.2g} FLOPs")


def verdict(multipliers: Multipliers, by_compute: Multipliers, reference: str, wording: Wording) -> str:
    levels, posterior = _levels(multipliers), multipliers.posterior
    best, *others = sorted(levels, key=lambda arm: -posterior.factor(levels[arm]).value)
    level = posterior.factor(levels[best])
    amounts = _amounts(multipliers, best, wording)
    if level.low > 1:
        tied = [other for other in others if posterior.factor(levels[best] - levels[other]).low <= 1]
        winner = f"{best} wins, though not clearly over {first_few(tied, limit=3)}" if tied else f"{best} wins"
        trend = _trend(multipliers, by_compute, best, gain_rises=True)
        return f"{winner}: to match it, {reference} needs {amounts}{trend}."
    rival = f"{best}, the best of the others" if others else best
    if level.high < 1:
        trend = _trend(multipliers, by_compute, best, gain_rises=False)
        return f"{reference} wins: to match {rival}, it needs only {amounts}{trend}."
    return f"There is no clear winner: to match {rival}, {reference} needs {amounts}."


def has_winner(multipliers: Multipliers) -> bool:
    best = max(map(multipliers.posterior.factor, _levels(multipliers).values()), key=lambda level: level.value)
    return not best.low <= 1 <= best.high


def _levels(multipliers: Multipliers) -> dict[str, Array]:
    """Return the weights of each arm's mean log multiplier, over the scales that all arms share if any do."""
    shared = set.intersection(*map(set, multipliers.weights.values()))
    return {
        arm: np.mean([by_scale[scale] for scale in sorted(shared or by_scale)], axis=0)
        for arm, by_scale in multipliers.weights.items()
    }


def _amounts(multipliers: Multipliers, arm: str, wording: Wording) -> str:
    """Give the multiplier at the smallest scale and at the largest."""
    by_scale = multipliers.weights[arm]
    parts: list[str] = []
    for scale in dict.fromkeys([min(by_scale), max(by_scale)]):
        value, low, high = multipliers.posterior.factor(by_scale[scale])
        noun = "" if parts else f" the {wording.resource}"
        parts.append(f"{value:.2f}×{noun} at {wording.scale(scale)} ({low:.2f} to {high:.2f})")
    return " and ".join(parts)


def _trend(quoted: Multipliers, by_compute: Multipliers, arm: str, *, gain_rises: bool) -> str:
    """Say how the winner's gain moves. `gain_rises` is whether a higher multiplier is a greater gain for the winner.

    It is judged in compute. An arm that makes parameters count for more has a constant gain there, although the
    tokens that match it differ from size to size.
    """
    if min(len(quoted.weights[arm]), len(by_compute.weights[arm])) < 2:
        return "; one scale cannot show whether the gain lasts"
    change, quoted_change = (_change(each, arm) for each in (by_compute, quoted))
    is_clear = not change.low <= 1 <= change.high and abs(np.log(change.value)) > _SMALLEST_CHANGE
    if not is_clear or (change.value > 1) != (quoted_change.value > 1):
        return "; the runs show no clear change with scale"
    return f", so the gain {'grows' if (change.value > 1) == gain_rises else 'shrinks'} with scale"


def _change(multipliers: Multipliers, arm: str) -> Bounded:
    """Return the multiplier at the largest scale over that at the smallest."""
    by_scale = multipliers.weights[arm]
    return multipliers.posterior.factor(by_scale[max(by_scale)] - by_scale[min(by_scale)], _TREND_CONFIDENCE)


# The whole comparison.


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
        raise SweepError(f"arms are compared by compute, or by both size and tokens; use --variables {column}")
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
            AtSize(recipe=arm, n_params=size, multiplier=found.value, low=found.low, high=found.high)
            for arm, size, found in at_sizes.entries()
        ],
        by_compute=[
            AtCompute(recipe=arm, flops=flops, multiplier=found.value, low=found.low, high=found.high)
            for arm, flops, found in at_budgets.entries()
        ],
    )
