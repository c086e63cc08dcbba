"""The published laws of the form E + A / N^alpha + B / D^beta: a floor, and a term that falls as a power of each input.

They have no priors and no weights, so that they reproduce the fits in papers.
"""

import itertools
from abc import abstractmethod
from dataclasses import asdict, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws.estimate import Array, Details, Estimate, Params, Rows
from sweep_tool.laws.model.inputs import Widths, precision_arms
from sweep_tool.laws.model.law import Anchors, Law, Parameter, Plausible, Starts, size_inputs
from sweep_tool.laws.options import ARMS, LawSpec
from sweep_tool.laws.table import groups
from sweep_tool.laws.table.reading import read_runs
from sweep_tool.laws.table.runs import Runs
from sweep_tool.laws.table.variables import add_variables

_STARTING_EXPONENTS = np.geomspace(0.04, 1.2, 10)
_STARTING_GAMMAS = (0.2, 0.5, 1.0)
_STARTING_FLOORS = (0.2, 0.6, 0.9)  # E, as a share of the lowest loss


class Term(NamedTuple):
    """The names in `coefficient / input^exponent`."""

    coefficient: str
    input: str
    exponent: str

    def value(self, params: Params, rows: Rows, log_efficiency: Array | float = 0.0) -> Array:
        log_input = np.log(np.asarray(rows[self.input], float)) + log_efficiency
        return params[self.coefficient] * np.exp(-params[self.exponent] * log_input)


SIZE_TERM = Term("A", "N", "alpha")
TOKENS_TERM = Term("B", "D", "beta")
COMPUTE_TERM = Term("A", "C", "alpha")


class SumOfTerms(Law):
    """In place of each coefficient, the solver holds the log of its term at the middle of the data."""

    terms: ClassVar[tuple[Term, ...]] = (SIZE_TERM, TOKENS_TERM)

    @classmethod
    def read(cls, frame: pd.DataFrame, spec: LawSpec) -> tuple[Self, Runs]:
        roles = [term.input for term in cls.terms]
        return cls(size_inputs(roles)), read_runs(frame, spec, needed=roles)

    @classmethod
    def restore(cls, estimate: Estimate) -> Self:
        return cls(size_inputs([term.input for term in cls.terms]))

    @property
    def _exponents(self) -> list[str]:
        return list(dict.fromkeys(term.exponent for term in self.terms))

    def parameters(self, rows: pd.DataFrame) -> list[Parameter]:
        return [
            Parameter("E", 0.0, np.inf),
            *(Parameter(term.coefficient, -60.0, 60.0) for term in self.terms),
            *(Parameter(name, 0.002, 3.0) for name in self._exponents),
        ]

    def natural(self, solved: Params, anchors: Anchors) -> Params:
        return solved | {
            term.coefficient: np.exp(solved[term.coefficient] + solved[term.exponent] * anchors.middles[term.input])
            for term in self.terms
        }

    def term_values(self, params: Params, rows: Rows) -> list[Array]:
        return [term.value(params, rows) for term in self.terms]

    def function(self, params: Params, rows: Rows) -> Array:
        return sum(self.term_values(params, rows), start=params["E"])

    def starts(self, rows: pd.DataFrame) -> list[Starts]:
        return [Starts(self._on_exponent_grid(rows, rows.loss.to_numpy(), floor_weight=1.0), keep=8)]

    def _on_exponent_grid(self, rows: pd.DataFrame, target: Array, *, floor_weight: float, gamma: float = 1) -> Params:
        """For each combination of exponents, find the E and coefficients that bring the sum nearest the target.

        Given the exponents, that is a linear least-squares problem in the relative errors. Other parameters are 0.
        """
        grid = np.array(list(itertools.product(_STARTING_EXPONENTS / gamma, repeat=len(self._exponents))))
        solved = {each.name: np.zeros(len(grid)) for each in self.parameters(rows)}
        solved |= dict(zip(self._exponents, grid.T, strict=True))
        params = self.natural({name: values[:, None] for name, values in solved.items()}, Anchors.of(rows))
        floor = np.full((len(grid), len(target)), floor_weight)
        design = np.stack([floor, *self.term_values(params, rows)], axis=1) / target
        normal = design @ design.transpose(0, 2, 1)
        normal += 1e-10 * np.eye(len(normal[0])) * normal.max((1, 2), keepdims=True)  # so that it is never singular
        floors, *coefficients = np.linalg.solve(normal, design.sum(2)[..., None])[..., 0].T
        solved["E"] = np.clip(floors, 0, target.min())
        for term, values in zip(self.terms, coefficients, strict=True):
            solved[term.coefficient] = np.log(np.maximum(values, 1e-3 * target.mean()))
        return solved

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
        return self._exponents


class Chinchilla(SumOfTerms):
    """The law of Hoffmann et al. 2022."""

    formula = "E + A / N^alpha + B / D^beta"


class Tied(SumOfTerms):
    formula = "E + A / N^alpha + B / D^alpha"
    terms = (SIZE_TERM, Term("B", "D", "alpha"))


class Power(SumOfTerms):
    formula = "E + A / C^alpha"
    terms = (COMPUTE_TERM,)

    def point_keys(self, rows: pd.DataFrame) -> list[str]:
        """Include N and D where they are known, because two models with the same compute are different points."""
        return [name for name in ("C", "N", "D") if name in rows]


class Outer(SumOfTerms):
    formula = "E + (A / N^alpha + B / D^beta)^gamma"

    def parameters(self, rows: pd.DataFrame) -> list[Parameter]:
        return [*super().parameters(rows), Parameter("gamma", 0.05, 3.0)]

    def function(self, params: Params, rows: Rows) -> Array:
        size_term, tokens_term = self.term_values(params, rows)
        return params["E"] + (size_term + tokens_term) ** params["gamma"]

    def starts(self, rows: pd.DataFrame) -> list[Starts]:
        """Try several values of gamma and E. Given both, (loss - E)^(1 / gamma) is a plain sum of terms."""
        loss, found = rows.loss.to_numpy(), []
        for gamma, share in itertools.product(_STARTING_GAMMAS, _STARTING_FLOORS):
            floor = share * loss.min()
            solved = self._on_exponent_grid(rows, (loss - floor) ** (1 / gamma), floor_weight=0.0, gamma=gamma)
            solved["E"][:] = floor
            solved["gamma"][:] = gamma
            found.append(Starts(solved, keep=2))
        return found

    def headline_parameters(self, names: list[str]) -> list[str]:
        return [*super().headline_parameters(names), "gamma"]


# The Chinchilla law in which a precision scales the model's size by an efficiency.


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
