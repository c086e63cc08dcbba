"""Comparing arms with a reference in three ways: at matched settings, by model size and by compute."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError, first_few
from sweep_tool.laws.answers import multipliers
from sweep_tool.laws.answers.multipliers import Multipliers
from sweep_tool.laws.answers.panels import AtCompute, AtSize, Comparison, Paired
from sweep_tool.laws.answers.wording import readable
from sweep_tool.laws.model.general import GeneralLaw
from sweep_tool.laws.options import ARMS
from sweep_tool.laws.table.groups import is_number
from sweep_tool.laws.table.points import merge_close
from sweep_tool.laws.table.runs import Runs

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


# A comparison in one sentence: who wins at the run that matters, by how much, and whether the gain shrinks with scale.

_TREND_CONFIDENCE = 0.975  # so that at most 5% of constant gains are said to change; `benchmarks/comparison.py` checks
_SMALLEST_CHANGE = 0.03  # in a log multiplier, from the smallest budget to the largest


def naming_columns(row: Mapping[str, Any]) -> list[str]:
    """List the columns that say what a row of `Fit.difference` is about: its arm, and any dataset or other category."""
    return list(takewhile(lambda name: name != "difference", row))


def verdict(
    differences: Sequence[Mapping[str, Any]],
    column: str,
    reference: str,
    place: str,
    trends: Mapping[str, str] | None = None,
) -> str:
    """`differences` are the rows of `Fit.difference` for one run, which `place` names.

    If they are for several datasets or the like, the verdict is about the first, and says so.
    """
    held = {name: differences[0][name] for name in naming_columns(differences[0]) if name != column}
    best, *others = sorted((row for row in differences if all(row[name] == held[name] for name in held)), key=_rank)
    run = ", ".join([_sizes(best), *(f"{name} {value}" for name, value in held.items())])
    trend, where = (trends or {}).get(best[column]), f"at {place} ({run})"
    arm, reference = (_named(each, column) for each in (best[column], reference))
    rival = f"{arm}, the best of the others," if others else arm
    amount = f"{best['difference']:+.2%} against {reference} (95%: {best['low']:+.2%} to {best['high']:+.2%})"
    tied = [each[column] for each in others if each["low"] < best["difference"] or each["difference"] < best["high"]]
    doubt = f", though not clearly over {first_few(tied, limit=3)}" if tied else ""
    start = {
        "better": f"{arm} wins {where}{doubt}: its loss is",
        "worse": f"{reference} wins {where}: the loss of {rival} is",
        "same": f"It makes no difference {where}: the loss of {rival} is",
        "undecided": f"There is no clear winner {where}: the loss of {rival} is",
    }
    parts = [f"{start[best['verdict']]} {amount}"]
    if best["verdict"] in ("better", "worse") and pd.notna(best["multiplier"]):
        parts[0] += f", which is worth {best['multiplier']:.2f}× the compute"
    parts += [trend] if trend else []
    parts += [f"they are predicted to cross at {best['crossing']:.1g} FLOPs"] if pd.notna(best["crossing"]) else []
    return "; ".join(parts) + "."


def _rank(row: Mapping[str, Any]) -> tuple[int, float]:
    """Of the arms that are in doubt, the one that is nearest to winning comes first."""
    return {"better": (0, row["difference"]), "worse": (2, row["difference"])}.get(row["verdict"], (1, row["high"]))


def _named(arm: str, column: str) -> str:
    return f"{column}={arm}" if is_number(arm) or arm in ("True", "False") else arm


def _sizes(row: Mapping[str, Any]) -> str:
    if "n_params" in row and "tokens" in row:
        return f"{readable(row['n_params'])} parameters, {readable(row['tokens'])} tokens"
    return f"{readable(row['flops'])} FLOPs"


def _trend(by_compute: Multipliers, arm: str) -> str:
    """Say how an arm's multiplier of compute moves over the runs."""
    by_scale = by_compute.weights[arm]
    if len(by_scale) < 2:
        return "one scale cannot show whether that lasts"
    first, last = by_scale[min(by_scale)], by_scale[max(by_scale)]
    change = by_compute.posterior.factor(last - first, _TREND_CONFIDENCE)
    if change.low <= 1 <= change.high or abs(np.log(change.value)) <= _SMALLEST_CHANGE:
        return "the runs show no clear change with scale"
    start, end = map(by_compute.posterior.factor, (first, last))
    moves = f"over the runs, {arm} goes from {start.value:.2f}× to {end.value:.2f}× the compute"
    if end.high < 1 < start.low or start.high < 1 < end.low:
        return f"{moves}, so the gain reverses with scale"
    grows = abs(np.log(end.value)) > abs(np.log(start.value))
    return f"{moves}, so the gain {'grows' if grows else 'shrinks'} with scale"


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
    return Comparison(
        column=column,
        reference=reference,
        verdict="",  # until the law is fitted
        trends={arm: _trend(at_budgets, arm) for arm in at_budgets.weights},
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
