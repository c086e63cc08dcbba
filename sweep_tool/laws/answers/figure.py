"""Which panels the figure of a loss law has, in order."""

from collections.abc import Iterator
from typing import cast

import numpy as np
import pandas as pd

from sweep_tool.laws.answers import effects, panels
from sweep_tool.laws.answers.effects import has_effects
from sweep_tool.laws.answers.panels import MAX_CURVES, Panel, Series
from sweep_tool.laws.estimate import Array, Params, middle_95
from sweep_tool.laws.model.classical import PrecisionSmooth
from sweep_tool.laws.model.formula import Formula
from sweep_tool.laws.model.inputs import Widths
from sweep_tool.laws.model.law import Law
from sweep_tool.laws.table import points
from sweep_tool.laws.uncertainty.intervals import Intervals


def panels_for(intervals: Intervals) -> list[Panel]:
    law, estimate = intervals.law, intervals.estimate
    rows = _with_arms(law, estimate.rows)
    fitted = law.loss(estimate.best, rows)[0]
    chosen: list[Panel]
    if has_effects(law):
        chosen = [*_by_compute(law, rows, fitted), *effects.panels(intervals)]
    elif isinstance(law, Formula):
        chosen = list(_of_formula(law, estimate.best, rows))
    elif law.precision:
        chosen = list(_of_precisions(intervals, law.precision))
    else:
        by_size = [panels.LossBySize(rows)] if _is_plain_grid(law, rows) else []
        chosen = [*by_size, *_by_compute(law, rows, fitted)]
    chosen.append(panels.Residuals(rows, fitted, cast(float, estimate.details["noise"])))
    if points.were_tuned(estimate.left_out) and "lr" in rows and "N" in rows and not law.has_choices:
        tried = _of_reference(law, estimate.all_rows).dropna(subset="lr")
        point = [name for name in ("N", "D") if name in tried]
        tried = tried[tried.groupby(point).lr.transform("nunique") > 1]  # a lone rate is not the best of several
        if not tried.empty:
            chosen.append(panels.LossByRate(tried, law.arms.reference if law.arms else None))
    return chosen


def _is_plain_grid(law: Law, rows: pd.DataFrame) -> bool:
    return law.sizes == ["N", "D"] and not law.arms and rows.N.nunique() <= MAX_CURVES


def _with_arms(law: Law, rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(arm=rows[law.arms.key]) if law.arms else rows


def _of_reference(law: Law, rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows[law.arms.key] == law.arms.reference] if law.arms else rows


def _by_compute(law: Law, rows: pd.DataFrame, fitted: Array) -> Iterator[Panel]:
    if law.sizes == ["C"] and not law.other_inputs:
        yield panels.LossByCompute(rows)
    elif law.sizes in (["N", "D"], ["C"]) and (rows.C.nunique() > 1 or not law.has_choices):
        yield panels.BestLossByCompute(rows, fitted, law.arms.levels if law.arms else [])
    elif has_effects(law):
        yield panels.FittedAgainstObserved(rows, fitted)


def _of_formula(law: Formula, params: Params, rows: pd.DataFrame) -> Iterator[Panel]:
    """Show the formula against each of its columns, with the others held at their medians."""
    fitted = law.loss(params, rows)[0]
    if set(law.columns) == {"N", "D"}:
        yield panels.BestLossByCompute(rows, fitted, groups=[])
    medians = {name: float(np.quantile(rows[name], 0.5, method="higher")) for name in law.columns}
    for name in law.columns:
        if rows[name].nunique() > 1:
            held = {other: value for other, value in medians.items() if other != name}
            moved = rows.loss * law.loss(params, rows.assign(**held))[0] / fitted
            yield panels.LossByVariable(name, Series(rows[name].to_numpy(), moved.to_numpy()), held)
    yield panels.FittedAgainstObserved(rows, fitted)


def _of_precisions(intervals: Intervals, precision: Widths) -> Iterator[Panel]:
    law, estimate = intervals.law, intervals.estimate
    rows, best, bits = _with_arms(law, estimate.rows), estimate.best, precision.widths
    names = sorted(precision.levels, key=lambda name: bits.get(name, np.inf))
    fitted = law.loss(best, rows)[0]
    if rows.N.nunique() <= MAX_CURVES:
        yield panels.LossBySize(_of_reference(law, rows), precision=precision.reference)
    yield panels.BestLossByCompute(rows, fitted, names)

    # Runs at other budgets are moved along the law to the largest, so that each precision has one curve.
    tokens = float(rows.D.max())
    moved = rows.loss * law.loss(best, rows.assign(D=tokens))[0] / fitted
    yield panels.LossByPrecision(rows.assign(loss=moved), tokens, names)

    widths = [bits[name] for name in names] if len(set(bits.values())) == len(names) else None
    between = None
    if widths and isinstance(law, PrecisionSmooth):
        x = np.geomspace(min(widths), max(widths), 60)
        between = Series(x, _efficiency(law, best, list(map(str, x)))[0])
    low, high = middle_95(_efficiency(law, estimate.draws, names))
    yield panels.Efficiency(
        groups=names, widths=widths, best=_efficiency(law, best, names)[0], low=low, high=high, between=between
    )


def _efficiency(law: Law, params: Params, names: list[str]) -> Array:
    """Return the efficiency of each named precision, in the shape (sets, precisions)."""
    if isinstance(law, PrecisionSmooth):
        return np.exp(law.log_efficiency({name: values[:, None] for name, values in params.items()}, np.array(names)))
    return np.column_stack([params[f"eff.{name}"] for name in names])
