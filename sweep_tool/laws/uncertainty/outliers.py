"""Runs that lie much further from what the other runs predict for them than those do themselves."""

import numpy as np
import pandas as pd

from sweep_tool.errors import first_few
from sweep_tool.laws.solver.optimum import Optimum, weighted_noise
from sweep_tool.laws.uncertainty.error_model import ErrorModel

_FEWEST_RUNS = 10  # among fewer, any one could be the odd one
_DEVIATIONS = 5.0
_DEVIATIONS_PER_MEDIAN = 1.4826  # turns the median size of normal errors into their standard deviation
_SMALLEST = 0.02  # in log loss
_GROSS_DEVIATIONS, _SMALLEST_GROSS = 10.0, 0.15
_LARGEST_SHARE = 0.1  # of the runs. If more are odd, it is the law that is wrong.


def gross(optimum: Optimum) -> pd.Series:
    """Return the log of the loss over the law's for each run that is far too high, as after a divergence.

    There may be many of those, and they would hide each other from `find`.
    """
    errors = pd.Series(-optimum.residuals, optimum.problem.rows.index)
    if len(errors) < _FEWEST_RUNS or optimum.noise is None:
        return errors.head(0)
    scores = errors / weighted_noise(optimum, optimum.fitted)  # a run's own high loss must not excuse it
    usual = _DEVIATIONS_PER_MEDIAN * scores.abs().median()
    return errors[(scores > _GROSS_DEVIATIONS * usual) & (errors > _SMALLEST_GROSS)]


def find(model: ErrorModel, rows: pd.DataFrame) -> pd.Series:
    """Return the log of each outlier's loss over what the others predict.

    A run's plain residual would not do. The largest run can pull the law through itself, and so look ordinary.
    """
    if len(rows) < _FEWEST_RUNS:
        return pd.Series(dtype=float)
    found: dict[object, float] = {}
    inverse, residuals, index = np.linalg.inv(model.covariance_of_runs), model.residuals, model.rows.index
    while True:  # one at a time, since an outlier makes its neighbours look odd too
        errors = inverse @ residuals / np.diag(inverse)  # of each run, as predicted without it
        scores = np.abs(errors) * np.sqrt(np.diag(inverse))
        worst = int(scores.argmax())
        rest = np.arange(len(index)) != worst
        without = (inverse - np.outer(inverse[worst], inverse[worst]) / inverse[worst, worst])[rest][:, rest]
        usual = _DEVIATIONS_PER_MEDIAN * np.median(np.abs(without @ residuals[rest]) / np.sqrt(np.diag(without)))
        limit = _DEVIATIONS * usual * (1 + _FEWEST_RUNS / 2 / len(index))  # a median of few is itself uncertain
        is_odd = scores[worst] > limit and abs(errors[worst]) > _SMALLEST and errors[worst] * residuals[worst] > 0
        if not is_odd or len(found) + 1 > _LARGEST_SHARE * len(model.rows):
            break
        found[index[worst]] = errors[worst]
        inverse, residuals, index = without, residuals[rest], index[rest]

    return pd.concat([pd.Series(found, dtype=float), _among_unseen(model, rows.drop(model.rows.index), limit)])


def _among_unseen(model: ErrorModel, rows: pd.DataFrame, limit: float) -> pd.Series:
    """Check the rows of a large table that the error model left out. No one of them can pull the law."""
    if rows.empty:
        return pd.Series(dtype=float)
    sites = model.sites(rows)
    errors = pd.Series(np.log(rows.loss.to_numpy()) - sites.log_loss, rows.index)
    least = np.maximum(
        max(limit, _DEVIATIONS) * np.sqrt(model.variance(sites) + model.noise_variance(sites)), _SMALLEST
    )
    odd = errors[(errors.abs() > least) & ((errors - model.shift(sites)).abs() > least)]
    return odd if len(odd) <= _LARGEST_SHARE * len(rows) else odd.head(0)


def warning(errors: pd.Series, *, is_left_out: bool) -> str:
    named = [
        f"row {row} ({np.expm1(error):+.1%})" for row, error in errors.sort_values(key=np.abs, ascending=False).items()
    ]
    subject, them = ("an outlier lies", "it") if len(named) == 1 else (f"{len(named)} outliers lie", "them")
    remedy = f"the fit leaves {them} out" if is_left_out else f"--law auto would leave {them} out"
    return (
        f"{subject} far from what the other runs predict: {first_few(named, limit=5)}; {remedy}, "
        f"so check {them} for a leak of validation data, a loss spike or a wrong label"
    )
