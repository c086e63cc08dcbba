"""Reasons to doubt a fitted law of the loss, back-tests among them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.catalogue import confounding, distinct
from sweep_tool.laws.estimate import Array, BacktestErrors, Params, middle_95, summarise_errors
from sweep_tool.laws.method import Method
from sweep_tool.laws.model.law import Law, Plausible
from sweep_tool.laws.options import KNOWN
from sweep_tool.laws.solver.descent import solve
from sweep_tool.laws.solver.draws import run_numbers
from sweep_tool.laws.solver.optimum import Optimum, optimise
from sweep_tool.laws.table.runs import some_rows
from sweep_tool.laws.uncertainty.error_model import ErrorModel
from sweep_tool.laws.uncertainty.intervals import in_size, log_scale

# Back-tests: the law is fitted without the largest runs, and predicts them.

REPORTED_SHARE = 0.1  # of the runs, held out by the back-test that a fit reports
DRIFT_SHARES = (REPORTED_SHARE, 0.2, 0.3, 0.4, 0.5)  # by those that measure the drift
_SAME_SIZE = 0.02  # in decades


@dataclass(frozen=True)
class Backtest:
    errors: Array  # the log of predicted over observed, for each row held out
    distances: Array  # of each from the rows that were fitted, in decades
    is_of_largest: bool

    def summary(self) -> BacktestErrors:
        return summarise_errors(self.errors)


def backtests(law: Law, rows: pd.DataFrame, method: Method, shares: tuple[float, ...]) -> list[Backtest]:
    """Test with each share that leaves enough to fit. If all runs have one size, hold out some at random instead."""
    sizes = np.log10(rows.C.to_numpy()) if "C" in rows else log_scale(law, rows)
    is_of_largest = bool(np.ptp(sizes) > _SAME_SIZE)
    if not is_of_largest:
        sizes, shares = np.random.default_rng(0).random(len(rows)), shares[:1]
    sizes = pd.Series(sizes).groupby(run_numbers(law, rows)).transform("max").to_numpy()  # a run is held out whole
    found = []
    for cut in dict.fromkeys(np.quantile(sizes, [1 - share for share in shares], method="higher")):
        small, large = rows[sizes < cut - 1e-9], rows[sizes >= cut - 1e-9]
        for each in law.inputs:
            if (labels := each.labels(large)) is not None:
                large = large[np.isin(labels, small[each.key])]
        if large.empty or small.empty or (law.arms and law.arms.reference not in set(small[law.arms.key])):
            continue
        try:
            optimum = optimise(law, small, method)
        except SweepError:  # too little is left, and a larger share would leave less
            break
        with np.errstate(all="ignore"):
            errors = np.log(law.loss(optimum.params, large)[0] / large.loss.to_numpy())
        if np.isfinite(errors).all():
            found.append(Backtest(errors, in_size(law, large, small), is_of_largest))
    return found


def drift(tests: list[Backtest]) -> float | None:
    """Return the 95% half-width, in log loss, that each decade of extrapolation added in the back-tests."""
    if not tests or not tests[0].is_of_largest:
        return None
    errors = np.concatenate([test.errors for test in tests])
    distances = np.concatenate([test.distances for test in tests])
    return float(1.96 * np.sqrt((errors**2).sum() / (np.maximum(distances, 0.1) ** 2).sum()))


# Reasons to doubt a fitted loss law, in plain words.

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
