"""A law on fixed rows, in the form that the solver works on. Each row of `theta` is one set of its unknowns."""

from typing import Any

import numpy as np
import pandas as pd

from sweep_tool.laws.estimate import Array, Params
from sweep_tool.laws.method import Objective
from sweep_tool.laws.model.law import Anchors, Law
from sweep_tool.laws.solver import descent, slopes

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
        return slopes.with_slopes(self._function, theta, len(self.loss))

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
