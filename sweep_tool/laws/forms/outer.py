"""The Chinchilla law with its two terms raised together to a power."""

import itertools

import numpy as np
import pandas as pd

from sweep_tool.laws.curve import Rows
from sweep_tool.laws.estimate import Params
from sweep_tool.laws.solver import Array, Objective
from sweep_tool.laws.terms import Limits, SumOfTerms, TermsOnRows, add_up

_STARTING_GAMMAS = (0.2, 0.5, 1.0)
_STARTING_FLOORS = (0.2, 0.6, 0.9)  # E, as a share of the lowest loss


class Outer(SumOfTerms):
    formula = "E + (A / N^alpha + B / D^beta)^gamma"

    def reducible_loss(self, params: Params, rows: Rows) -> Array:
        return super().reducible_loss(params, rows) ** params["gamma"][:, None]

    def on(self, rows: pd.DataFrame) -> TermsOnRows:
        return _OnRows(self.terms, rows, others={"gamma": Limits(0.05, 3.0)})

    def headline_parameters(self, names: list[str]) -> list[str]:
        return [*super().headline_parameters(names), "gamma"]


class _OnRows(TermsOnRows):
    def values(self, theta: Array) -> Array:
        inner = add_up(self.term_values(theta, self.centred_logs))
        return self.column(theta, "E") + inner ** self.column(theta, "gamma")

    def with_slopes(self, theta: Array) -> tuple[Array, Array]:
        gamma = self.column(theta, "gamma")
        term_values = self.term_values(theta, self.centred_logs)
        inner = add_up(term_values)
        reducible = inner**gamma
        slopes = self.slopes(theta, self.centred_logs, [value * gamma * reducible / inner for value in term_values])
        slopes[:, self.index["gamma"]] = reducible * np.log(inner)
        return self.column(theta, "E") + reducible, slopes

    def starts(self, loss: Array, objective: Objective) -> Array:
        """Try several values of gamma and E. Given both, (loss - E)^(1 / gamma) is a plain sum of terms."""
        chosen = []
        for gamma, share in itertools.product(_STARTING_GAMMAS, _STARTING_FLOORS):
            floor = share * loss.min()
            theta = self.exponent_grid() / gamma
            self.fill_linear_part(theta, target=(loss - floor) ** (1 / gamma), floor_weight=0.0)
            theta[:, self.index["E"]] = floor
            theta[:, self.index["gamma"]] = gamma
            chosen.append(self.best_of(theta, loss, objective, count=2))
        return np.concatenate(chosen)
