"""A user's own law: arithmetic over columns and named parameters."""

import math
from collections.abc import Mapping
from typing import Self

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws.estimate import Array, Details, Estimate, Normal, Params, Rows
from sweep_tool.laws.model.inputs import Numeric, Scale
from sweep_tool.laws.model.law import Anchors, Law, Parameter, Starts, size_inputs
from sweep_tool.laws.options import Declaration, LawSpec
from sweep_tool.laws.table import arithmetic
from sweep_tool.laws.table.compute import SIZES
from sweep_tool.laws.table.reading import read_runs
from sweep_tool.laws.table.runs import Runs

NAME = "formula"  # what a fit calls any law that was given as a formula
_WIDE_RANGE = 50  # high over low; a positive range as wide as this is solved for in logs
_ENOUGH_POINTS = 3  # for each parameter. With so many, the fit is the plain optimum, as a paper would report it.
_HOW_TO_DECLARE = "give each parameter a range, as in --param alpha=0:2 or params: {alpha: [0, 2]}"


class Formula(Law):
    def __init__(self, formula: str, declared: Mapping[str, Declaration]) -> None:
        super().__init__([])
        self.formula = formula
        self.declared = declared
        self.ranges: dict[str, tuple[float, float]] = {}  # of the parameters to fit
        self.definitions: dict[str, arithmetic.Arithmetic] = {}  # of the other names, in order
        for name, value in declared.items():
            self._declare(name, value)
        self.result = arithmetic.parse(formula)
        used = [name for expression in (*self.definitions.values(), self.result) for name in expression.names]
        self.columns = tuple(dict.fromkeys(name for name in used if name not in declared))
        for name in self.ranges:
            if name not in used:
                raise SweepError(f"the formula does not use {name}{suggest(name, self.columns)}")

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
    def read(cls, frame: pd.DataFrame, spec: LawSpec) -> tuple[Self, Runs]:
        law = cls(spec.law, spec.params)
        sizes = [name for name in law.columns if name in SIZES]
        others = [name for name in law.columns if name not in SIZES]
        if unknown := [name for name in others if name not in map(str, frame.columns)]:
            raise SweepError(f"{', '.join(unknown)}: neither a column nor a parameter; {_HOW_TO_DECLARE}")
        if not law.ranges or not law.columns:
            raise SweepError(f"a law needs columns and parameters; {_HOW_TO_DECLARE}")
        runs = read_runs(frame, spec, needed=sizes, extra=others)
        law._set_inputs({name: Scale.suiting(runs.rows[name].to_numpy()) for name in others})
        return law, runs

    @classmethod
    def restore(cls, estimate: Estimate) -> Self:
        law = cls(estimate.formula, estimate.details["params"])
        saved = estimate.details["input_scales"]
        law._set_inputs({name: Scale(**scale) for name, scale in saved.items()})
        return law

    def _set_inputs(self, scales: Mapping[str, Scale]) -> None:
        for name in self.columns:
            if name in SIZES:
                self.inputs += size_inputs([name])
            else:
                self.inputs.append(Numeric(name=name, key=name, scale=scales.get(name, Scale())))

    def details(self) -> Details:
        # A tuple would come back from JSON as a list, and the loaded fit would not equal the saved one.
        declared = {name: list(value) if isinstance(value, tuple) else value for name, value in self.declared.items()}
        scales = {each.key: dict(vars(each.scale)) for each in self.other_inputs if isinstance(each, Numeric)}
        return {"params": declared, "input_scales": scales}

    def _is_in_logs(self, name: str) -> bool:
        low, high = self.ranges[name]
        return low > 0 and high >= _WIDE_RANGE * low

    def parameters(self, rows: pd.DataFrame) -> list[Parameter]:
        """With few points, each range is also a prior, with the mean and the deviation of an even spread over it."""
        is_few = len(rows.drop_duplicates(list(self.columns))) < _ENOUGH_POINTS * len(self.ranges)
        found = []
        for name, bounds in self.ranges.items():
            low, high = map(math.log, bounds) if self._is_in_logs(name) else bounds
            prior = Normal((low + high) / 2, (high - low) / math.sqrt(12))
            found.append(Parameter(name, low, high, prior if is_few else None))
        return found

    def natural(self, solved: Params, anchors: Anchors) -> Params:
        return {name: np.exp(value) if self._is_in_logs(name) else value for name, value in solved.items()}

    def function(self, params: Params, rows: Rows) -> Array:
        values = {name: np.asarray(rows[name], float) for name in self.columns} | params
        for name, definition in self.definitions.items():
            values[name] = definition.evaluate(values)
        return self.result.evaluate(values)

    def starts(self, rows: pd.DataFrame) -> list[Starts]:
        """Take the best of many random points, and the best of some small sets, which may lie in other valleys."""
        parameters, generator = self.parameters(rows), np.random.default_rng(0)

        def at_random(count: int) -> Params:
            return {each.name: generator.uniform(each.low, each.high, count) for each in parameters}

        many = max(64, min(2048, 2_000_000 // len(rows)))  # fewer for a large table
        return [Starts(at_random(many), keep=16), *(Starts(at_random(4), keep=1) for _ in range(32))]


def _is_range(value: object) -> bool:
    match value:
        case [int() | float() as low, int() | float() as high]:
            return math.isfinite(low) and math.isfinite(high) and low < high
    return False
