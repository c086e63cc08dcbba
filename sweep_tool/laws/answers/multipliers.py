"""How many times the tokens or the compute the reference needs to match each arm.

The general law is fitted to all arms, and each multiplier is a factor in it. So an arm that lacks its largest
runs is still measured against the reference where it has runs.

That fit has no weights, so that small runs count too. The gain is said to grow or shrink only if its drift with
compute is clear at 97.5%, and is more than 3% over the runs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from sweep_tool.laws.estimate import Array, Params, Rows
from sweep_tool.laws.method import Objective
from sweep_tool.laws.model.general import GeneralLaw
from sweep_tool.laws.model.kinds.variable import Effect, Features, Influences, Variable
from sweep_tool.laws.model.law import Parameter
from sweep_tool.laws.solver.optimum import Problem
from sweep_tool.laws.table.points import merge_close

SAME = 0.01  # sizes or budgets within this share of each other are one, since steps and widths are whole numbers
_GAIN_DEVIATION = 1.5  # of the prior on a log multiplier
_TREND_DEVIATION = 0.3  # of the prior on its slope in the log of compute
_SIZE_DEVIATION = 0.3  # of the priors that let each model size depart from the law, for all arms alike
_BUDGETS = 4  # at which multipliers of compute are reported
_ROUNDS = 5
_FEW_SPARE = 4  # degrees of freedom, below which intervals are wide enough already
_MAX_SIZES = 24  # with more, neighbouring sizes are measured together
_MAX_POINTS = 300  # with more, the law's misfit at each counts as noise, which only widens the intervals
_FIRST_MISFIT, _LEAST_MISFIT = 0.03, 0.001  # in the logs of N and D
_FIRST_NOISE = 0.005  # in log loss
# The noise is estimated as if there were half a residual more, of this size. It matters only for very few runs.
_GUESSED_NOISE, _WEIGHT_OF_GUESS = 0.002, 0.5


class Factor(NamedTuple):
    """A parameter x that multiplies each row's N by x^`on_size` and its D by x^`on_tokens`."""

    name: str
    on_size: Array
    on_tokens: Array
    deviation: float  # of the prior on log x, about 0


@dataclass(frozen=True, kw_only=True)
class _Factors(Variable):
    """Factors as a variable of the law, on the rows that they were made for."""

    stage = 9  # last, so that the factors of points end theta

    factors: Sequence[Factor]

    def parameters(self, earlier: Influences) -> list[Parameter]:
        return [Parameter.near(each.name, 0, each.deviation) for each in self.factors]

    def effect(self, params: Params, rows: Rows, earlier: Features) -> Effect:
        nothing = np.zeros(1)
        return Effect(
            size=sum((params[each.name] * each.on_size for each in self.factors if each.on_size.any()), nothing),
            tokens=sum((params[each.name] * each.on_tokens for each in self.factors if each.on_tokens.any()), nothing),
        )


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

    def factor(self, weights: Array, confidence: float = 0.95) -> Bounded:
        """Return the exponential of a weighted sum of theta, with its interval."""
        from scipy.special import stdtrit

        middle = weights @ self.theta
        width = stdtrit(self.spare, (1 + confidence) / 2) * np.sqrt(weights @ self.covariance @ weights)
        return Bounded(*np.exp([middle, middle - width, middle + width]).tolist())


@dataclass(frozen=True)
class Multipliers:
    posterior: Posterior
    weights: dict[str, dict[float, Array]]  # of each arm's log multiplier, at each size or budget in rising order

    def entries(self) -> list[tuple[str, float, Bounded]]:
        return [
            (arm, scale, self.posterior.factor(weights))
            for arm, by_scale in self.weights.items()
            for scale, weights in by_scale.items()
        ]


def size_classes(sizes: pd.Series) -> pd.Series:
    """Replace each size by that of its class. There are few enough classes for each to have parameters of its own."""
    merged = merge_close(sizes, SAME)
    if merged.nunique() <= _MAX_SIZES:
        return merged
    return sizes.groupby(pd.qcut(sizes, _MAX_SIZES // 3, labels=False, duplicates="drop")).transform("median")


def by_size(law: GeneralLaw, rows: pd.DataFrame, sizes: pd.Series, reference: str) -> Multipliers:
    """Measure each arm in tokens, at each size that it shares with the reference. `sizes` has each row's class."""
    shared = sizes.isin(sizes[rows.arm == reference])
    rows, sizes = rows[shared], sizes[shared]
    nowhere = np.zeros(len(rows))
    factors = []
    for size in np.unique(sizes):
        own = (sizes == size).to_numpy()
        factors.append(Factor(f"level {size}", own, nowhere, _SIZE_DEVIATION))
        factors.append(Factor(f"slope {size}", nowhere, own, _SIZE_DEVIATION))
    measured = [(arm, float(size)) for arm in _others(rows, reference) for size in np.unique(sizes[rows.arm == arm])]
    for arm, size in measured:
        own = ((rows.arm == arm) & (sizes == size)).to_numpy()
        factors.append(Factor(f"gain {arm} {size}", nowhere, own, _GAIN_DEVIATION))

    posterior = _fit(law, rows, factors)
    weights: dict[str, dict[float, Array]] = {}
    for arm, size in measured:
        weights.setdefault(arm, {})[size] = posterior.weights(**{f"gain {arm} {size}": 1})
    return Multipliers(posterior, weights)


def by_compute(law: GeneralLaw, rows: pd.DataFrame, reference: str) -> Multipliers:
    """Measure each arm in compute, over the budgets at which it was run.

    An arm multiplies N by one factor and D by another, and both drift with the compute. At their best N and D, it
    then matches the reference at the product of the two factors times its own compute.
    """
    flops = rows.C if law.sizes == ["C"] else law.cost.of_training(law.numbers(rows)) * pd.Series(1, rows.index)
    middle = np.log(flops).mean()
    from_middle, nowhere = np.log(flops.to_numpy()) - middle, np.zeros(len(rows))
    factors = []
    for arm in _others(rows, reference):
        own = (rows.arm == arm).to_numpy()
        factors.append(Factor(f"size {arm}", own, nowhere, _GAIN_DEVIATION))
        factors.append(Factor(f"tokens {arm}", nowhere, own, _GAIN_DEVIATION))
        factors.append(Factor(f"trend {arm}", own * from_middle / 2, own * from_middle / 2, _TREND_DEVIATION))

    posterior = _fit(law, rows, factors)
    weights: dict[str, dict[float, Array]] = {}
    for arm in _others(rows, reference):
        own_flops = flops[rows.arm == arm]
        budgets = (float(f"{budget:.2g}") for budget in np.geomspace(own_flops.min(), own_flops.max(), _BUDGETS))
        weights[arm] = {
            budget: posterior.weights(**{f"size {arm}": 1, f"tokens {arm}": 1, f"trend {arm}": np.log(budget) - middle})
            for budget in budgets
        }
    return Multipliers(posterior, weights)


def _others(rows: pd.DataFrame, reference: str) -> list[str]:
    return [arm for arm in rows.arm.unique() if arm != reference]


def _fit(law: GeneralLaw, rows: pd.DataFrame, factors: Sequence[Factor]) -> Posterior:
    """Fit by least squares in logs.

    Where the law misses a point for all arms alike, that says nothing about their difference. So each point has a
    factor of its own. The size of those, the noise and the fit depend on each other, so each is found several times.
    """
    loss, objective = rows.loss.to_numpy(), Objective("log-squares")
    points = rows.groupby([merge_close(rows[role], SAME) for role in law.sizes]).ngroup().to_numpy()
    memberships = [1.0 * (points == point) for point in np.unique(points)] if points.max() < _MAX_POINTS else []
    others = [each for each in law.variables if not (law.arms and each.key == law.arms.key)]
    own = slice(-len(memberships), None)  # the columns of theta that belong to points
    theta, noise, misfit = None, _FIRST_NOISE, _FIRST_MISFIT
    for _ in range(_ROUNDS):
        of_points = [Factor(f"point {number}", each, each, misfit) for number, each in enumerate(memberships)]
        variable = _Factors(name="factors", key="arm", factors=[*factors, *of_points])
        problem = Problem(GeneralLaw(law.middles, [*others, variable]), rows)
        starts = problem.starts(objective) if theta is None else theta
        solutions = problem.solve_with_priors(objective, starts, noise=np.full(len(loss), noise), tolerance=1e-5)
        theta = solutions.theta[[solutions.totals.argmin()]]
        (values,), (slopes,) = problem.with_slopes(theta)
        products, precision = (slopes / values) @ (slopes / values).T, np.diag(problem.deviations**-2.0)
        determined = np.diag(np.linalg.solve(products + noise**2 * precision, products))  # each from 0 to 1
        spare = len(loss) - determined.sum() + _WEIGHT_OF_GUESS
        noise = np.sqrt(((np.log(values / loss) ** 2).sum() + _WEIGHT_OF_GUESS * _GUESSED_NOISE**2) / spare)
        if memberships:
            misfit = max(_LEAST_MISFIT, np.sqrt((theta[0, own] ** 2).sum() / determined[own].sum()))
    assert theta is not None
    covariance = np.linalg.inv(products / noise**2 + precision)
    if memberships:  # the same residuals told the misfit too, so the noise is known less well
        spare = max(spare / 2, min(spare, _FEW_SPARE))
    return Posterior(problem.names, theta[0], covariance, spare)
