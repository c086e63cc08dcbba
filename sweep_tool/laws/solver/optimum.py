"""The best parameters of a law for some rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.catalogue import FEWEST_WITH_PRIOR
from sweep_tool.laws.estimate import Array, Params
from sweep_tool.laws.method import Method, Objective
from sweep_tool.laws.model.law import Anchors, Law, stretch_of
from sweep_tool.laws.options import KNOWN
from sweep_tool.laws.solver import descent
from sweep_tool.laws.solver.descent import Solutions, solve, total, with_slopes

# A law on fixed rows, in the form that the solver works on. Each row of `theta` is one set of its unknowns.

_QUADRATIC_UP_TO = 1.0  # deviations. Beyond them a prior pulls no harder, so data that contradict it win.


class Problem:
    def __init__(self, law: Law, rows: pd.DataFrame) -> None:
        self.law, self.rows, self.loss = law, rows, rows.loss.to_numpy()
        self.anchors = Anchors.of(rows)
        self._columns = {key: np.array(rows[key].tolist()) for key in law.keys(rows)}
        parameters = law.parameters(rows)
        self.names = [each.name for each in parameters]
        self.low, self.high = np.array([(each.low, each.high) for each in parameters]).T
        priors = [each.prior for each in parameters if each.prior]
        self.has_priors = bool(priors)
        self.means, self.deviations = np.array(priors).reshape(-1, 2).T

    def params(self, theta: Array) -> Params:
        """Convert theta to the parameters as the formula writes them."""
        return self.law.natural(dict(zip(self.names, theta.T, strict=True)), self.anchors)

    def _function(self, columns: list[Any]) -> Array:
        params = self.law.natural(dict(zip(self.names, columns, strict=True)), self.anchors)
        return self.law.function(params, self._columns)

    def values(self, theta: Array) -> Array:
        return np.broadcast_to(self._function(list(theta.T[:, :, None])), (len(theta), len(self.loss)))

    def with_slopes(self, theta: Array) -> tuple[Array, Array]:
        return with_slopes(self._function, theta, len(self.loss))

    def starts(self, objective: Objective) -> Array:
        chosen = []
        for values, keep in self.law.starts(self.rows):
            theta = np.column_stack([values[name] for name in self.names])
            chosen.append(theta[np.argsort(descent.total(objective, self.values(theta), self.loss))[:keep]])
        return np.concatenate(chosen)

    def effective_deviations(self, theta: Array) -> Array:
        """Return the deviations of the normal priors that would pull on this theta as the real ones do."""
        distances = np.abs(theta - self.means) / self.deviations
        return self.deviations * np.sqrt(np.maximum(1, distances / _QUADRATIC_UP_TO))

    def solve_with_priors(
        self,
        objective: Objective,
        starts: Array,
        *,
        noise: Array,
        loss: Array | None = None,
        deviations: Array | None = None,
        shifts: Array | float = 0.0,
        tolerance: float = 1e-7,
    ) -> descent.Solutions:
        """Find the most probable theta from each start.

        `noise` is the deviation of each row's log loss. `loss` replaces the rows' own, and `deviations` the priors'.
        `shifts` moves the priors' means, in units of their deviations.
        """
        if objective.kind == "squares":  # whose residuals are not relative
            noise = noise * self.loss
        unit = objective.delta / _QUADRATIC_UP_TO
        observed = np.broadcast_to(self.loss if loss is None else loss, (len(starts), len(self.loss)))
        targets = np.concatenate([observed, np.exp(unit * shifts * np.ones(starts.shape))], axis=1)
        weights = np.concatenate([noise**-2.0, np.full(len(self.names), unit**-2.0)])
        extended = _WithPriors(self, unit / (self.deviations if deviations is None else deviations))
        return descent.solve(extended, objective, starts, targets, weights=weights, tolerance=tolerance)


class _WithPriors:
    """A problem with one more row for each prior. The log of that row's value is the distance from the prior's mean."""

    def __init__(self, problem: Problem, factors: Array) -> None:
        self.problem = problem
        self.low, self.high = problem.low, problem.high
        self.factors = factors

    def _prior_rows(self, theta: Array) -> Array:
        return np.exp((theta - self.problem.means) * self.factors)

    def values(self, theta: Array) -> Array:
        return np.concatenate([self.problem.values(theta), self._prior_rows(theta)], axis=1)

    def with_slopes(self, theta: Array) -> tuple[Array, Array]:
        values, of_runs = self.problem.with_slopes(theta)
        prior_rows = self._prior_rows(theta)
        of_priors = prior_rows[:, None] * np.diag(self.factors)
        return np.concatenate([values, prior_rows], axis=1), np.concatenate([of_runs, of_priors], axis=2)


# The main part.

_LEAST_WEIGHT = 0.1  # in a law with variables, whose effects show in the runs of high loss
_FIRST_NOISE = 0.007  # in log loss, at weight 1, until the residuals are known
_LEAST_NOISE = 0.004
_SHARE_OF_RESIDUALS = 0.7  # that counts as noise
_MOST_OF_RESIDUALS = 2.0  # times their deviation; no run of a law with variables is taken to be noisier
_LARGE_NOISE = 0.012
_REFITS = 3
_FEWEST_SPARE = 3  # runs beyond the number of parameters, from which the residuals alone tell the noise


@dataclass(frozen=True)
class Optimum:
    problem: Problem
    method: Method
    theta: Array  # the optimum reached from each start, best first
    totals: Array  # the objective of each
    noise: Array | None = None  # that a fit with priors assumed in each run's log loss

    @classmethod
    def best_first(
        cls, problem: Problem, method: Method, solutions: Solutions, noise: Array | None = None
    ) -> "Optimum":
        if not np.isfinite(solutions.totals.min()):
            raise SweepError("the law gives no positive, finite loss anywhere in its parameters' ranges; check both")
        order = np.argsort(solutions.totals)
        return cls(problem, method, solutions.theta[order], solutions.totals[order], noise)

    @property
    def best(self) -> Array:
        """The best theta, in the shape (1, parameters)."""
        return self.theta[:1]

    @property
    def params(self) -> Params:
        return self.problem.params(self.best)

    @property
    def fitted(self) -> Array:
        return self.problem.values(self.best)[0]

    @property
    def residuals(self) -> Array:
        """The log of each row's fitted loss over its observed loss."""
        return np.log(self.fitted / self.problem.loss)

    def objective_value(self) -> float:
        """Return what was minimised. An unweighted law leaves out its priors, so that the value can be compared."""
        if self.method.weight_power:
            return float(self.totals[0])
        return float(total(self.method.objective, self.fitted, self.problem.loss))


def fewest_points(problem: Problem) -> int:
    needed = len(problem.names) + 1
    return min(needed, FEWEST_WITH_PRIOR) if problem.has_priors else needed


def optimise(law: Law, rows: pd.DataFrame, method: Method) -> Optimum:
    """Solve from each of the law's starts. Refuse rows that cannot determine it."""
    problem, objective = Problem(law, rows), method.objective
    points, fewest = len(rows.drop_duplicates(law.keys(rows))), fewest_points(problem)
    if points < fewest and problem.has_priors:
        raise SweepError(f"the law needs {fewest} distinct points or more, and there are {points}")
    if points < fewest:
        raise SweepError(
            f"the law has {len(problem.names)} parameters, so needs more distinct points than the {points} here; "
            "add runs, or use --law auto, which needs fewer"
        )
    if refusal := law.refusal(rows):
        raise SweepError(refusal)
    with np.errstate(all="ignore"):
        starts = problem.starts(objective)
        if problem.has_priors:
            return _most_probable(problem, method, starts)
        return Optimum.best_first(problem, method, solve(problem, objective, starts, problem.loss))


def _most_probable(problem: Problem, method: Method, starts: Array) -> Optimum:
    """Fit several times. Each fit gives the next its weights, and says how much the runs count against the priors."""
    objective, noise = method.objective, np.full(len(problem.loss), _FIRST_NOISE)
    solutions = problem.solve_with_priors(objective, starts, noise=noise, tolerance=1e-4)
    optimum = Optimum.best_first(problem, method, solutions, noise)
    for _ in range(_REFITS):
        noise = _noise(optimum)
        optimum = Optimum.best_first(
            problem, method, problem.solve_with_priors(objective, optimum.best, noise=noise), noise
        )
    return optimum


def _noise(optimum: Optimum) -> Array:
    """Return the deviation to assume in each run's log loss."""
    problem, objective, squares = optimum.problem, optimum.method.objective, optimum.residuals**2
    spare = len(squares) - len(problem.names)
    if optimum.method.weight_power:
        # By the observed loss alone, one run that is too low would outweigh all the others. By the fitted loss alone,
        # a few runs that learned little would bend the law.
        return weighted_noise(optimum, np.maximum(optimum.fitted, problem.loss))
    least = 1e-6 if spare >= _FEWEST_SPARE else _LEAST_NOISE
    deviation = np.hypot(least, np.sqrt(squares.sum() / max(spare, 1)))
    if objective.kind == "huber":  # which has weakened residuals beyond its delta already; see `_for_variables`
        deviation = min(deviation, np.sqrt(deviation * objective.delta))
    return np.full(len(squares), deviation)


def weighted_noise(optimum: Optimum, losses: Array) -> Array:
    """Return the deviation of each run's log loss, if the runs are weighed by these losses."""
    problem, squares = optimum.problem, optimum.residuals**2
    weights = _weights(problem, optimum.method, losses)
    roughness = problem.law.roughness(optimum.params, problem.rows)
    typical = np.sqrt(np.average(squares, weights=1 / (1 / weights + (roughness / _LEAST_NOISE) ** 2)))
    noise = np.hypot(_LEAST_NOISE, _SHARE_OF_RESIDUALS * typical) / np.sqrt(weights)
    if optimum.method.heeds_high_losses:
        noise = _for_variables(noise, squares, spare=len(squares) - len(problem.names))
    return np.hypot(noise, roughness)


def _for_variables(noise: Array, squares: Array, spare: int) -> Array:
    """Give the runs of high loss more say, since the effects of variables show in them."""
    if spare >= _FEWEST_SPARE:  # if the law suits them too, they are worth more than their weights say
        noise = np.minimum(noise, np.hypot(_LEAST_NOISE, _MOST_OF_RESIDUALS * np.sqrt(squares.sum() / spare)))
    # Huber's loss already weakens a large residual. With a large noise as well, the run would lose to any prior.
    return np.minimum(noise, np.sqrt(noise * _LARGE_NOISE))


def _weights(problem: Problem, method: Method, losses: Array) -> Array:
    """Give most weight to the runs of lowest loss.

    Each precision and category is weighed against its own lowest loss, or else a poor one would have no say in its own
    law. The same goes for a sweep's own runs beside known ones.
    """
    rows = problem.rows
    kinds = [key for key in (*(each.key for each in problem.law.labelled), KNOWN) if key in rows]
    lowest = rows.assign(loss=losses).groupby(kinds).loss.transform("min").to_numpy() if kinds else losses.min()
    weights = (lowest / losses) ** (method.weight_power / stretch_of(losses))
    return np.maximum(weights, _LEAST_WEIGHT) if method.heeds_high_losses else weights
