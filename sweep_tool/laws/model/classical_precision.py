"""The Chinchilla law in which a precision scales the model's size by an efficiency."""

from abc import abstractmethod
from dataclasses import asdict, replace
from typing import Self

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws.estimate import Array, Details, Estimate, Params, Rows
from sweep_tool.laws.model.classical import SIZE_TERM, TOKENS_TERM, SumOfTerms
from sweep_tool.laws.model.inputs import Widths, precision_arms
from sweep_tool.laws.model.law import Anchors, Parameter, size_inputs
from sweep_tool.laws.options import ARMS, LawSpec
from sweep_tool.laws.table import groups
from sweep_tool.laws.table.reading import read_runs
from sweep_tool.laws.table.runs import Runs
from sweep_tool.laws.table.variables import add_variables


class WithEfficiency(SumOfTerms):
    def __init__(self, widths: Widths) -> None:
        self.widths = widths
        super().__init__([*size_inputs("ND"), widths])

    @classmethod
    def read(cls, frame: pd.DataFrame, spec: LawSpec) -> tuple[Self, Runs]:
        runs = read_runs(frame, spec, needed=("N", "D"))
        (column,) = add_variables(runs, spec.variables)
        runs.columns[ARMS], runs.all_rows = column.name, runs.rows
        return cls(replace(precision_arms(column, runs, spec.reference), name="bits", is_held=True)), runs

    @classmethod
    def restore(cls, estimate: Estimate) -> Self:
        return cls(Widths(**estimate.details["arms"]))

    def details(self) -> Details:
        return {"arms": asdict(self.widths)}

    @abstractmethod
    def log_efficiency(self, params: Params, labels: Array) -> Array: ...

    def term_values(self, params: Params, rows: Rows) -> list[Array]:
        log_efficiency = self.log_efficiency(params, self.widths.labels(rows))
        return [SIZE_TERM.value(params, rows, log_efficiency), TOKENS_TERM.value(params, rows)]

    def refusal(self, rows: pd.DataFrame) -> str | None:
        if self.widths.reference not in set(rows[self.widths.key]):
            return f"no run has the precision {self.widths.reference}, which the others are measured against"
        return super().refusal(rows)


class PrecisionLaw(WithEfficiency):
    """Each precision has an efficiency of its own."""

    formula = "E + A / (N * eff)^alpha + B / D^beta"

    def parameters(self, rows: pd.DataFrame) -> list[Parameter]:
        free = [group for group in groups.in_order(rows[self.widths.key]) if group != self.widths.reference]
        return [*super().parameters(rows), *(Parameter(f"eff.{group}", -14.0, 7.0) for group in free)]

    def natural(self, solved: Params, anchors: Anchors) -> Params:
        efficiencies = {name: np.exp(log) for name, log in solved.items() if name.startswith("eff.")}
        efficiencies[f"eff.{self.widths.reference}"] = np.ones(solved["E"].shape)
        return super().natural(solved, anchors) | efficiencies

    def log_efficiency(self, params: Params, labels: Array) -> Array:
        present = np.unique(labels)
        for name in present:
            if f"eff.{name}" not in params:
                raise SweepError(
                    f"no run has the precision {name}{suggest(name, self.widths.levels)}; "
                    "the law precision-smooth predicts others"
                )
        return sum((np.log(params[f"eff.{name}"]) * (labels == name) for name in present), start=np.zeros(1))


class PrecisionSmooth(WithEfficiency):
    """The efficiency is a smooth function of the bits, so it predicts widths that were not run."""

    interpolates_widths = True
    formula = "E + A / (N * eff)^alpha + B / D^beta, eff ~ (1 - exp(-bits / bit_scale))^bit_power"

    def parameters(self, rows: pd.DataFrame) -> list[Parameter]:
        return [*super().parameters(rows), Parameter("bit_scale", -3.0, 4.0), Parameter("bit_power", -4.0, 4.5)]

    def natural(self, solved: Params, anchors: Anchors) -> Params:
        return super().natural(solved, anchors) | {name: np.exp(solved[name]) for name in ("bit_scale", "bit_power")}

    def log_efficiency(self, params: Params, labels: Array) -> Array:
        try:
            bits, reference = labels.astype(float), float(self.widths.reference)
        except ValueError:
            raise SweepError(
                "precision-smooth needs a number of bits in each row; name that column with --by"
            ) from None
        own, of_reference = (np.log(-np.expm1(-width / params["bit_scale"])) for width in (bits, reference))
        return params["bit_power"] * (own - of_reference)
