"""How many times the tokens or the compute the reference needs to match each recipe.

One law is fitted to all recipes, and each multiplier is an effect in it. So a recipe that lacks its largest runs is
still measured against the reference where it has runs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from sweep_tool.laws.points import merge_close
from sweep_tool.laws.priors import solve_with_prior
from sweep_tool.laws.solver import Array, Objective
from sweep_tool.laws.surface import OWN_NAMES, Effect, Surface

SAME = 0.01  # sizes or budgets within this share of each other are one, since steps and widths are whole numbers
_GAIN_DEVIATION = 1.5  # of the prior on a log multiplier
_TREND_DEVIATION = 0.3  # of the prior on its slope in the log of compute
_SIZE_DEVIATION = 0.3  # of the priors that let each model size depart from the law, for all recipes alike
_BUDGETS = 4  # at which multipliers of compute are reported
_ROUNDS = 5
_FEW_SPARE = 4  # degrees of freedom, below which intervals are wide enough already
_MAX_POINTS = 300  # with more, the law's misfit at each counts as noise, which only widens the intervals
_FIRST_MISFIT, _LEAST_MISFIT = 0.03, 0.001  # in the logs of N and D
_FIRST_NOISE = 0.005  # in log loss
# The noise is estimated as if there were half a residual more, of this size. It matters only for very few runs.
_GUESSED_NOISE, _WEIGHT_OF_GUESS = 0.002, 0.5


class Bounded(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Posterior:
    names: list[str]
    theta: Array
    covariance: Array
    spare: float  # degrees of freedom

    def weights(self, **by_name: float) -> Array:
        """Return the weights that add up these multiples of the named parameters' logs."""
        return np.array([by_name.get(name, 0.0) for name in self.names])

    def factor(self, weights: Array) -> Bounded:
        """Return the exponential of a weighted sum of theta, with its 95% interval."""
        from scipy.special import stdtrit

        middle = weights @ self.theta
        width = stdtrit(self.spare, 0.975) * np.sqrt(weights @ self.covariance @ weights)
        return Bounded(*np.exp([middle, middle - width, middle + width]).tolist())


@dataclass(frozen=True)
class Multipliers:
    posterior: Posterior
    weights: dict[str, dict[float, Array]]  # of each recipe's log multiplier, at each size or budget in rising order

    def entries(self) -> list[tuple[str, float, Bounded]]:
        return [
            (recipe, scale, self.posterior.factor(weights))
            for recipe, by_scale in self.weights.items()
            for scale, weights in by_scale.items()
        ]


def by_size(rows: pd.DataFrame, sizes: pd.Series, reference: str) -> Multipliers:
    """Measure each recipe in tokens, at each size that it shares with the reference. `sizes` merges near-equal N."""
    shared = sizes.isin(sizes[rows.group == reference])
    rows, sizes = rows[shared], sizes[shared]
    nowhere = np.zeros(len(rows))
    effects = []
    for size in np.unique(sizes):
        own = (sizes == size).to_numpy()
        effects.append(Effect(f"level {size}", own, nowhere, _SIZE_DEVIATION))
        effects.append(Effect(f"slope {size}", nowhere, own, _SIZE_DEVIATION))
    measured = [
        (recipe, float(size)) for recipe in _others(rows, reference) for size in np.unique(sizes[rows.group == recipe])
    ]
    for recipe, size in measured:
        own = ((rows.group == recipe) & (sizes == size)).to_numpy()
        effects.append(Effect(f"gain {recipe} {size}", nowhere, own, _GAIN_DEVIATION))

    posterior = _fit(rows, effects)
    weights: dict[str, dict[float, Array]] = {}
    for recipe, size in measured:
        weights.setdefault(recipe, {})[size] = posterior.weights(**{f"gain {recipe} {size}": 1})
    return Multipliers(posterior, weights)


def by_compute(rows: pd.DataFrame, reference: str) -> Multipliers:
    """Measure each recipe in compute, over the budgets at which it was run.

    A recipe multiplies N by one factor and D by another, and both drift with the compute. At their best N and D, it
    then matches the reference at the product of the two factors times its own compute.
    """
    flops = 6 * rows.N * rows.D
    middle = np.log(flops).mean()
    from_middle, nowhere = np.log(flops.to_numpy()) - middle, np.zeros(len(rows))
    effects = []
    for recipe in _others(rows, reference):
        own = (rows.group == recipe).to_numpy()
        effects.append(Effect(f"size {recipe}", own, nowhere, _GAIN_DEVIATION))
        effects.append(Effect(f"tokens {recipe}", nowhere, own, _GAIN_DEVIATION))
        effects.append(Effect(f"trend {recipe}", own * from_middle / 2, own * from_middle / 2, _TREND_DEVIATION))

    posterior = _fit(rows, effects)
    weights: dict[str, dict[float, Array]] = {}
    for recipe in _others(rows, reference):
        own_flops = flops[rows.group == recipe]
        budgets = (float(f"{budget:.2g}") for budget in np.geomspace(own_flops.min(), own_flops.max(), _BUDGETS))
        weights[recipe] = {
            budget: posterior.weights(
                **{f"size {recipe}": 1, f"tokens {recipe}": 1, f"trend {recipe}": np.log(budget) - middle}
            )
            for budget in budgets
        }
    return Multipliers(posterior, weights)


def _others(rows: pd.DataFrame, reference: str) -> list[str]:
    return [recipe for recipe in rows.group.unique() if recipe != reference]


def _fit(rows: pd.DataFrame, effects: Sequence[Effect]) -> Posterior:
    """Fit by least squares in logs.

    Where the law misses a point for all recipes alike, that says nothing about their difference. So each point has an
    effect of its own. The size of those, the noise and the fit depend on each other, so each is found several times.
    """
    loss, objective = rows.loss.to_numpy(), Objective("log-squares")
    points = rows.groupby([merge_close(rows.N, SAME), merge_close(rows.D, SAME)]).ngroup().to_numpy()
    memberships = [points == point for point in np.unique(points)] if points.max() < _MAX_POINTS else []
    own = slice(len(OWN_NAMES) + len(effects), None)  # the columns of theta that belong to points
    theta, noise, misfit = None, _FIRST_NOISE, _FIRST_MISFIT
    for _ in range(_ROUNDS):
        of_points = [Effect(f"point {number}", each, each, misfit) for number, each in enumerate(memberships)]
        model = Surface(rows, [*effects, *of_points])
        assert model.prior is not None
        starts = model.starts(loss, objective) if theta is None else theta
        deviations = np.full(len(loss), noise)
        solutions = solve_with_prior(model, model.prior, objective, starts, loss, deviations=deviations, tolerance=1e-5)
        theta = solutions.theta[[solutions.totals.argmin()]]
        (values,), (slopes,) = model.with_slopes(theta)
        products = (slopes / values) @ (slopes / values).T
        determined = np.diag(np.linalg.solve(products + noise**2 * model.prior.precision, products))  # each from 0 to 1
        spare = len(loss) - determined.sum() + _WEIGHT_OF_GUESS
        noise = np.sqrt(((np.log(values / loss) ** 2).sum() + _WEIGHT_OF_GUESS * _GUESSED_NOISE**2) / spare)
        if memberships:
            misfit = max(_LEAST_MISFIT, np.sqrt((theta[0, own] ** 2).sum() / determined[own].sum()))
    assert theta is not None and model.prior is not None
    covariance = np.linalg.inv(products / noise**2 + model.prior.precision)
    if memberships:  # the same residuals told the misfit too, so the noise is known less well
        spare = max(spare / 2, min(spare, _FEW_SPARE))
    return Posterior(model.names, theta[0], covariance, spare)
