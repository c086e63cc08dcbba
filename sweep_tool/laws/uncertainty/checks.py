"""Reasons to doubt a fitted loss law, in plain words."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from sweep_tool.laws.estimate import Array, Params, middle_95
from sweep_tool.laws.model.law import Law, Plausible
from sweep_tool.laws.options import KNOWN
from sweep_tool.laws.requirements import confounding, distinct
from sweep_tool.laws.solver.descent import solve
from sweep_tool.laws.solver.optimum import Optimum
from sweep_tool.laws.table.runs import some_rows
from sweep_tool.laws.uncertainty.backtests import Backtest
from sweep_tool.laws.uncertainty.error_model import ErrorModel

ENOUGH_VALUES = 4  # of an input: three give the shape of its term, and one more checks it
_NOUNS = {"N": "model sizes", "D": "token budgets", "C": "compute budgets"}
_AS_GOOD = 1.01  # an optimum whose objective is within this factor of the best is a rival to it
_DEVIATIONS_PER_MEDIAN = 1.4826  # turns the median size of normal residuals into their standard deviation
_SMALLEST_OUTLIER = 0.005  # in log loss
_POOR_BACKTEST = 0.05  # a mean error
_SMALLEST_OFFSET = 0.005  # in log loss
_MOSTLY = 0.5
_PROBE_FACTOR = 10  # how far beyond the runs the warning about the prior looks, in N or in D


def of_design(law: Law, rows: pd.DataFrame) -> Iterator[str]:
    """Warn of inputs that take too few values, or that move together."""
    for each in law.other_inputs:
        coordinates = each.coordinates(rows)
        if law.is_regularised and len(coordinates) == 1 and len(np.unique(coordinates[0].round(6))) == 2:
            yield f"{each.name} has only 2 values, so the shape of its effect rests on the prior; 3 or more are better"
    for name in law.sizes:
        count = distinct(rows[name].tolist())
        if count == 1 and law.has_choices:  # a study of variables may well hold it fixed
            continue
        if count < ENOUGH_VALUES:
            verdict = (
                "which leaves nothing to check the law's shape against" if count == 3 else "too few to tell its shape"
            )
            yield f"distinct {_NOUNS[name]}: only {count}, {verdict}; {ENOUGH_VALUES} or more are better"
    if {"N", "D"} <= set(law.sizes) and (fault := confounding(rows.N.tolist(), rows.D.tolist())):
        yield fault


def of_prior(law: Law, model: ErrorModel, rows: pd.DataFrame) -> Iterator[str]:
    """Warn if the prior would decide a prediction for a model that is larger, or trained longer, than the runs."""
    if law.arms:
        rows = rows[rows[law.arms.key] == law.arms.reference]
    if rows.empty:
        return
    largest = rows.loc[[rows.sort_values("loss")[law.sizes].prod(axis=1).idxmax()]]
    resting = []
    for role, words in {"N": "larger models", "D": "longer training", "C": "more compute"}.items():
        if role in law.sizes and not (law.has_choices and rows[role].nunique() == 1):
            probe = largest.assign(**{role: largest[role] * _PROBE_FACTOR})
            if model.prior_share(model.sites(probe))[0] > _MOSTLY:
                resting.append(words)
    if resting:
        remedy = "N and D separately, and" if len(law.sizes) > 1 else law.sizes[0]
        yield (
            f"predictions for {' and for '.join(resting)} rest more on the prior than on these runs; "
            f"add runs that vary {remedy} over a wider range"
        )


def of_offsets(law: Law, best: Params, draws: Params, rows: pd.DataFrame) -> Iterator[str]:
    """Say so if known runs clearly lie above or below what the sweep's own runs suggest for them."""
    if KNOWN not in rows:
        return
    for source, own in rows[rows[KNOWN] != ""].groupby(KNOWN):
        offset, drawn = (
            np.log(law.loss(params, own) / law.loss(params, own.drop(columns=KNOWN))).mean(axis=1)
            for params in (best, draws)
        )
        if abs(offset.item()) > max(_SMALLEST_OFFSET, 2 * np.std(drawn)):
            side = "higher" if offset.item() > 0 else "lower"
            yield (
                f"the losses in {source} are {abs(np.expm1(offset.item())):.1%} {side} than this sweep's own runs "
                "suggest, so the law gives them an offset; predictions are for the sweep's own runs"
            )


def of_parameters(optimum: Optimum, draws: Params, *, lowest_loss: float) -> Iterator[str]:
    """Warn of each parameter that sits on a bound, or that the runs do not determine."""
    model, theta = optimum.problem, optimum.best[0]
    best = model.params(optimum.best)
    rivals = model.params(optimum.theta[optimum.totals <= _AS_GOOD * optimum.totals[0] + 1e-20])
    on_bound = np.minimum(theta - model.low, model.high - theta) < 1e-9
    redundant = _redundant_parameters(optimum)
    for index, name in enumerate(model.names):
        low, high = middle_95(draws[name])
        values = Plausible(best=best[name][0], low=min(low, rivals[name].min()), high=max(high, rivals[name].max()))
        if on_bound[index]:
            yield f"{name} sits on its bound of {values.best:.3g}: the data would push it further, so it means little"
        elif redundant[index]:
            yield f"{name} is not identified: other parameters can make up for any change in it"
        elif model.law.is_too_uncertain(name, values, lowest_loss):
            yield f"{name} is not identified: values from {values.low:.3g} to {values.high:.3g} fit about as well"


def _redundant_parameters(optimum: Optimum) -> Array:
    """Mark the parameters that can change, alone or with others, without moving the curve at any row."""
    _, (slopes,) = optimum.problem.with_slopes(optimum.best)
    lengths = np.linalg.norm(slopes, axis=1)
    unit_slopes = np.nan_to_num(slopes / np.maximum(lengths, 1e-300)[:, None])
    directions, strengths, _ = np.linalg.svd(unit_slopes, full_matrices=False)
    flat_directions = directions[:, strengths < 1e-6 * strengths.max()]
    return (np.abs(flat_directions) > 0.1).any(axis=1) | (lengths < 1e-9)


def of_outliers(optimum: Optimum, draws: Params) -> Iterator[str]:
    """Warn if a parameter moves when the rows more than four standard deviations from the curve are left out."""
    model, rows, loss = optimum.problem, optimum.problem.rows, optimum.problem.loss
    residuals = np.abs(optimum.residuals)
    is_outlier = residuals > max(4 * _DEVIATIONS_PER_MEDIAN * np.median(residuals), _SMALLEST_OUTLIER)
    count = is_outlier.sum()
    if count == 0 or len(rows) - count < 3 * len(model.names):
        return
    refitted = solve(model, optimum.method.objective, optimum.best, loss, weights=np.where(is_outlier, 0.0, 1.0))
    with_outliers, without = model.params(optimum.best), model.params(refitted.theta)
    moves = []
    for name in model.law.headline_parameters(model.names):
        before, after = with_outliers[name][0], without[name][0]
        if abs(after - before) > max(np.std(draws[name]), 0.1 * abs(before)):
            moves.append(f"{name} from {before:.3g} to {after:.3g}")
    if moves:
        worst = some_rows(rows.index[np.argsort(-residuals)[:count]])
        yield f"outliers move the fit: leaving out {count} ({worst}) takes {' and '.join(moves)}"


def of_backtests(backtests: list[Backtest]) -> Iterator[str]:
    """Warn if the law could not be back-tested, or if it missed by much."""
    if not backtests:
        yield "there are too few runs for a back-test, so nothing has checked how well this law extrapolates"
    elif (error := backtests[0].summary()["mean_error"]) > _POOR_BACKTEST:
        held_out = "the largest runs" if backtests[0].is_of_largest else "the runs held out"
        yield f"the back-test misses {held_out} by {error:.1%} on average, so do not extrapolate this fit"
