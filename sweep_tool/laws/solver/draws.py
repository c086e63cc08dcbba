"""Many values of a law's parameters that the runs allow. The intervals of parameters and of recipes rest on them.

They are fits to resamples. Checkpoints of one run are resampled together, and each precision separately. A table of
over 2,000 rows gets fewer fits. With priors, or with fewer than three runs for each parameter, noise is added in place
of resampling.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from sweep_tool.laws.estimate import Array, Params
from sweep_tool.laws.method import Objective
from sweep_tool.laws.model.law import Law
from sweep_tool.laws.solver.descent import solve
from sweep_tool.laws.solver.optimum import Optimum

_MAX_CELLS = 10_000_000  # rows times parameters times draws; a large table gets fewer draws
_MIN_DRAWS = 100
_TOLERANCE = 1e-5  # a draw need not be solved as finely as the fit
_LARGEST_DRAWN_NOISE = 0.5  # in log loss; a run that is noisier than this has no say in any case


def draw(optimum: Optimum) -> Params:
    problem, generator = optimum.problem, np.random.default_rng(0)
    rows = len(problem.loss) + (len(problem.names) if problem.has_priors else 0)
    count = min(optimum.method.draws, max(_MIN_DRAWS, _MAX_CELLS // (rows * len(problem.names))))
    refit = _with_moved_priors if problem.has_priors else _bootstrap
    return problem.params(refit(optimum, optimum.method.objective, np.repeat(optimum.best, count, axis=0), generator))


def _with_moved_priors(optimum: Optimum, objective: Objective, starts: Array, generator: np.random.Generator) -> Array:
    """Fit again to runs and priors that are both moved at random. A resample would leave the prior's error out."""
    problem, noise = optimum.problem, optimum.noise
    assert noise is not None
    if objective.kind == "huber" and not optimum.method.weight_power:  # the residuals' own deviation
        noise = np.maximum(noise, noise**2 / objective.delta)
    elif objective.kind == "huber":  # a run far from the law keeps the little weight that the fit gave it
        noise = noise * np.sqrt(np.maximum(1, np.abs(optimum.residuals) / objective.delta))
    ranks = problem.loss.argsort().argsort()  # so that the order of the rows changes no draw
    moves = np.minimum(noise, _LARGEST_DRAWN_NOISE) * generator.standard_normal((len(starts), len(noise)))[:, ranks]
    return problem.solve_with_priors(
        replace(objective, kind="log-squares"),
        starts,
        noise=noise,
        loss=problem.loss * np.exp(moves),
        deviations=problem.effective_deviations(optimum.best[0]) if objective.kind == "huber" else None,
        shifts=generator.standard_normal(starts.shape),
        tolerance=1e-3,
    ).theta


def _bootstrap(optimum: Optimum, objective: Objective, starts: Array, generator: np.random.Generator) -> Array:
    """Fit again to many resamples of the runs."""
    problem, count = optimum.problem, len(starts)
    if len(problem.loss) >= 3 * len(problem.names):
        weights = _resample(problem.law, problem.rows, count, generator)
        return solve(problem, objective, starts, problem.loss, weights=weights, tolerance=_TOLERANCE).theta
    # So few runs, resampled, would often not determine the law. Add noise like the residuals to the fit instead.
    spare = len(problem.loss) - len(problem.names)
    deviations = np.sqrt((optimum.residuals**2).sum() / generator.chisquare(spare, (count, 1)))
    noisy = optimum.fitted * np.exp(deviations * generator.standard_normal((count, len(problem.loss))))
    return solve(problem, objective, starts, noisy, tolerance=_TOLERANCE).theta


def _resample(law: Law, rows: pd.DataFrame, draws: int, generator: np.random.Generator) -> Array:
    """Count how often each draw takes each row. Runs are drawn within each precision, so that none goes missing."""
    runs = run_numbers(law, rows)
    groups = rows[law.arms.key].to_numpy() if law.arms else np.zeros(len(rows))
    counts = np.zeros((draws, runs.max() + 1))
    for _, members in pd.Series(runs).groupby(groups):
        own = members.unique()
        counts[:, own] = generator.multinomial(len(own), np.full(len(own), 1 / len(own)), draws)
    return counts[:, runs]


def run_numbers(law: Law, rows: pd.DataFrame) -> Array:
    """Number the rows so that the checkpoints of one run share a number."""
    if "run" not in rows or (rows.run == "").any():
        return np.arange(len(rows))
    keys = ["run", "N", *(each.key for each in law.labelled)]
    return rows.groupby([key for key in keys if key in rows], sort=False).ngroup().to_numpy()
