"""A user's own law: arithmetic over columns and named parameters."""

import math
from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws import arithmetic
from sweep_tool.laws.curve import CurveOnRows, Rows
from sweep_tool.laws.estimate import Details, Estimate, Params
from sweep_tool.laws.loss_law import LossLaw
from sweep_tool.laws.panels import BestLossByCompute, FittedAgainstObserved, LossByVariable, Panel, Series
from sweep_tool.laws.priors import Prior
from sweep_tool.laws.reading import SIZES, read_runs
from sweep_tool.laws.runs import Runs
from sweep_tool.laws.settings import Declaration, Settings
from sweep_tool.laws.solver import Array, Objective

NAME = "formula"  # what a fit calls any law that was given as a formula
_WIDE_RANGE = 50  # high over low
_HOW_TO_DECLARE = "give each parameter a range, as in --param alpha=0:2 or params: {alpha: [0, 2]}"


class Formula(LossLaw):
    def __init__(self, formula: str, declared: Mapping[str, Declaration]) -> None:
        super().__init__(NAME)
        self.formula = formula
        self.declared = declared
        self.ranges: dict[str, tuple[float, float]] = {}  # of the parameters to fit
        self.definitions: dict[str, arithmetic.Expression] = {}  # of the other names, in order
        for name, value in declared.items():
            self._declare(name, value)
        self.result = arithmetic.parse(formula)
        used = [name for expression in (*self.definitions.values(), self.result) for name in expression.names]
        self.inputs = tuple(dict.fromkeys(name for name in used if name not in declared))
        for name in self.ranges:
            if name not in used:
                raise SweepError(f"the formula does not use {name}{suggest(name, self.inputs)}")

    def _declare(self, name: str, value: Declaration) -> None:
        if isinstance(value, str | int | float):
            definition = arithmetic.parse(str(value))
            for other in definition.names:
                if isinstance(self.declared.get(other), str | int | float) and other not in self.definitions:
                    raise SweepError(f"{name} uses {other}, so must come after it")
            self.definitions[name] = definition
        elif _is_range(value):
            low, high = value
            self.ranges[name] = float(low), float(high)
        else:
            raise SweepError(f"{name} must be a range [low, high], a number or a formula, not {value!r}")

    @classmethod
    def read(cls, frame: pd.DataFrame, settings: Settings) -> tuple[Self, Runs]:
        law = cls(settings.law, settings.params)
        sizes = [name for name in law.inputs if name in SIZES]
        others = [name for name in law.inputs if name not in SIZES]
        if unknown := [name for name in others if name not in map(str, frame.columns)]:
            raise SweepError(f"{', '.join(unknown)}: neither a column nor a parameter; {_HOW_TO_DECLARE}")
        if not law.ranges or not law.inputs:
            raise SweepError(f"a law needs columns and parameters; {_HOW_TO_DECLARE}")
        return law, read_runs(frame, settings.columns, needed=sizes, extra=others)

    @classmethod
    def restore(cls, name: str, estimate: Estimate) -> Self:
        return cls(estimate.formula, estimate.details["params"])

    def own_details(self) -> Details:
        # A tuple would come back from JSON as a list, and the loaded fit would not equal the saved one.
        return {
            "params": {
                name: list(value) if isinstance(value, tuple) else value for name, value in self.declared.items()
            }
        }

    def loss(self, params: Params, rows: Rows) -> Array:
        values = {name: np.asarray(rows[name], float)[None] for name in self.inputs}
        values |= {name: value[:, None] for name, value in params.items()}
        with np.errstate(all="ignore"):
            for name, definition in self.definitions.items():
                values[name] = definition.evaluate(values)
            return self.result.evaluate(values)

    def loss_panels(self, estimate: Estimate) -> Iterator[Panel]:
        """Show the formula against each of its variables, with the other variables held at their medians."""
        rows, fitted = estimate.rows, self.fitted(estimate, estimate.rows)
        if set(self.inputs) == {"N", "D"}:
            yield BestLossByCompute(rows, fitted, groups=[])
        medians = {name: float(np.quantile(rows[name], 0.5, method="higher")) for name in self.inputs}
        for name in self.inputs:
            if rows[name].nunique() > 1:
                held = {other: value for other, value in medians.items() if other != name}
                moved = rows.loss * self.fitted(estimate, rows.assign(**held)) / fitted
                yield LossByVariable(name, Series(rows[name].to_numpy(), moved.to_numpy()), held)
        yield FittedAgainstObserved(rows, fitted)

    def on(self, rows: pd.DataFrame) -> CurveOnRows:
        return _OnRows(self, {name: rows[name].to_numpy(float) for name in self.inputs})


def _is_range(value: object) -> bool:
    match value:
        case [int() | float() as low, int() | float() as high]:
            return math.isfinite(low) and math.isfinite(high) and low < high
    return False


class _OnRows:
    """A formula for the solver. For a parameter with a wide, positive range, theta holds its log."""

    prior: Prior | None = None

    def __init__(self, law: Formula, rows: dict[str, Array]) -> None:
        self.law = law
        self.rows = rows
        self.names = list(law.ranges)
        self.low, self.high = np.array(list(law.ranges.values())).T
        self.is_log = (self.low > 0) & (self.high >= _WIDE_RANGE * self.low)
        for bounds in (self.low, self.high):
            bounds[self.is_log] = np.log(bounds[self.is_log])

    def params(self, theta: Array) -> Params:
        return {
            name: np.exp(column) if is_log else column
            for name, column, is_log in zip(self.names, theta.T, self.is_log, strict=True)
        }

    def values(self, theta: Array) -> Array:
        return self.law.loss(self.params(theta), self.rows)

    def with_slopes(self, theta: Array) -> tuple[Array, Array]:
        """Take the slopes by finite differences."""
        values = self.values(theta)
        steps = 1e-7 * np.maximum(np.abs(theta), np.minimum(1, self.high - self.low))
        slopes = []
        for index in range(len(self.names)):
            moved = theta.copy()
            moved[:, index] += steps[:, index]
            slopes.append((self.values(moved) - values) / steps[:, index, None])
        return values, np.stack(slopes, axis=1)

    def starts(self, loss: Array, objective: Objective) -> Array:
        """Take the best of many random points, and some more from their better half, which may lie in other valleys."""
        count = max(64, min(2048, 2_000_000 // len(loss)))  # fewer for a large table
        theta = self.low + (self.high - self.low) * np.random.default_rng(0).random((count, len(self.names)))
        with np.errstate(all="ignore"):
            order = np.argsort(objective.total(self.values(theta), loss))
        best, others = order[:16], order[16 : count // 2 : count // 64]
        return theta[np.concatenate([best, others])]
