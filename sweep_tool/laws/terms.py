"""Laws of the form E + A / N^alpha + B / D^beta: a floor, and a term that falls as a power of each input."""

import itertools
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from sweep_tool.laws.curve import Plausible, Rows
from sweep_tool.laws.estimate import Params
from sweep_tool.laws.loss_law import LossLaw
from sweep_tool.laws.priors import Prior
from sweep_tool.laws.solver import Array, Objective


class Term(NamedTuple):
    """The names in `coefficient / input^exponent`."""

    coefficient: str
    input: str
    exponent: str


class Limits(NamedTuple):
    """The bounds of one column of theta."""

    low: float
    high: float


SIZE_TERM = Term("A", "N", "alpha")
TOKENS_TERM = Term("B", "D", "beta")

_FLOOR_LIMITS = Limits(0.0, np.inf)
_LOG_TERM_LIMITS = Limits(-60.0, 60.0)
_EXPONENT_LIMITS = Limits(0.002, 3.0)
_STARTING_EXPONENTS = np.geomspace(0.04, 1.2, 10)


class SumOfTerms(LossLaw):
    terms: ClassVar[tuple[Term, ...]] = (SIZE_TERM, TOKENS_TERM)
    inputs: tuple[str, ...] = ("N", "D")

    def loss(self, params: Params, rows: Rows) -> Array:
        return params["E"][:, None] + self.reducible_loss(params, rows)

    def reducible_loss(self, params: Params, rows: Rows) -> Array:
        """Return the part of the loss above the floor E."""
        return add_up(
            [
                params[term.coefficient][:, None]
                / np.asarray(rows[term.input], float) ** params[term.exponent][:, None]
                for term in self.terms
            ]
        )

    def on(self, rows: pd.DataFrame) -> "TermsOnRows":
        return TermsOnRows(self.terms, rows, others={})

    def refusal(self, rows: pd.DataFrame) -> str | None:
        for term in self.terms:
            if rows[term.input].nunique() < 2:
                return (
                    f"every run has the same {term.input}, so its exponent cannot be fitted; "
                    "vary it, or use the law power"
                )
        return None

    def is_too_uncertain(self, name: str, values: Plausible, lowest_loss: float) -> bool:
        if any(name == term.coefficient for term in self.terms):
            return False  # a coefficient swings with its exponent, which is judged instead
        if name == "E":
            return values.high - values.low > 0.7 * lowest_loss
        return super().is_too_uncertain(name, values, lowest_loss)

    def headline_parameters(self, names: list[str]) -> list[str]:
        return sorted({term.exponent for term in self.terms})


class TermsOnRows:
    """A sum of terms, for the solver.

    In place of each coefficient, theta holds the log of its term at the middle of the data. That undoes most of the
    coefficient's correlation with its exponent.
    """

    prior: Prior | None = None

    def __init__(self, terms: Sequence[Term], rows: pd.DataFrame, others: Mapping[str, Limits]) -> None:
        """`others` has the parameters that a subclass adds. They come last in theta."""
        self.terms = terms
        logs = [np.log(rows[term.input].to_numpy(float)) for term in terms]
        self.middles = [log.mean() for log in logs]
        self.centred_logs = [log - log.mean() for log in logs]
        limits = {
            "E": _FLOOR_LIMITS,
            **{term.coefficient: _LOG_TERM_LIMITS for term in terms},
            **{term.exponent: _EXPONENT_LIMITS for term in terms},
            **others,
        }
        self.names = list(limits)
        self.low, self.high = np.array(list(limits.values())).T
        self.index = {name: index for index, name in enumerate(self.names)}

    def column(self, theta: Array, name: str) -> Array:
        """Return one parameter in the shape (sets, 1), which broadcasts against the rows."""
        return theta[:, self.index[name], None]

    def log_inputs(self, theta: Array) -> list[Array]:
        """Return the log of each term's input, measured from the middle of the data."""
        return self.centred_logs

    def term_values(self, theta: Array, log_inputs: list[Array]) -> list[Array]:
        return [
            np.exp(self.column(theta, term.coefficient) - self.column(theta, term.exponent) * log)
            for term, log in zip(self.terms, log_inputs, strict=True)
        ]

    def values(self, theta: Array) -> Array:
        return self.column(theta, "E") + add_up(self.term_values(theta, self.log_inputs(theta)))

    def with_slopes(self, theta: Array) -> tuple[Array, Array]:
        log_inputs = self.log_inputs(theta)
        term_values = self.term_values(theta, log_inputs)
        return self.column(theta, "E") + add_up(term_values), self.slopes(theta, log_inputs, term_values)

    def slopes(self, theta: Array, log_inputs: list[Array], by_log_term: list[Array]) -> Array:
        """Apply the chain rule to the loss's slope in the log of each term. In a plain sum that slope is the term."""
        slopes = np.zeros((*theta.shape, len(self.centred_logs[0])))
        slopes[:, self.index["E"]] = 1
        for term, log, slope in zip(self.terms, log_inputs, by_log_term, strict=True):
            slopes[:, self.index[term.coefficient]] = slope
            slopes[:, self.index[term.exponent]] -= log * slope
        return slopes

    def starts(self, loss: Array, objective: Objective) -> Array:
        """Solve for E and the coefficients on a grid of exponents, and return the best few results."""
        theta = self.exponent_grid()
        self.fill_linear_part(theta, target=loss, floor_weight=1.0)
        return self.best_of(theta, loss, objective, count=8)

    def exponent_grid(self) -> Array:
        """Return a theta for each combination of starting exponents, with every other parameter at 0."""
        columns = list(dict.fromkeys(self.index[term.exponent] for term in self.terms))
        grid = np.array(list(itertools.product(_STARTING_EXPONENTS, repeat=len(columns))))
        theta = np.zeros((len(grid), len(self.names)))
        theta[:, columns] = grid
        return theta

    def fill_linear_part(self, theta: Array, *, target: Array, floor_weight: float) -> None:
        """Set E and the coefficients so that `floor_weight * E` plus the terms is near the target.

        Given the exponents, that is a linear least-squares problem in the relative errors.
        """
        floor = np.full((len(theta), len(target)), floor_weight)
        design = np.stack([floor, *self.term_values(theta, self.log_inputs(theta))], axis=1) / target
        normal = design @ design.transpose(0, 2, 1)
        normal += 1e-10 * np.eye(len(normal[0])) * normal.max((1, 2), keepdims=True)  # so that it is never singular
        solution = np.linalg.solve(normal, design.sum(2)[..., None])[..., 0]
        floors, *coefficients = solution.T
        theta[:, self.index["E"]] = np.clip(floors, 0, target.min())
        for term, values in zip(self.terms, coefficients, strict=True):
            theta[:, self.index[term.coefficient]] = np.log(np.maximum(values, 1e-3 * target.mean()))

    def best_of(self, theta: Array, loss: Array, objective: Objective, *, count: int) -> Array:
        with np.errstate(all="ignore"):
            order = np.argsort(objective.total(self.values(theta), loss))
        return theta[order[:count]]

    def params(self, theta: Array) -> Params:
        params = dict(zip(self.names, theta.T, strict=True))
        for term, middle in zip(self.terms, self.middles, strict=True):
            params[term.coefficient] = np.exp(params[term.coefficient] + params[term.exponent] * middle)
        return params


def add_up(arrays: list[Array]) -> Array:
    first, *rest = arrays
    return sum(rest, start=first)
