"""The law `regularised` in which a recipe scales both N and D. It is fitted when recipes are compared."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws.curve import CurveOnRows, Rows
from sweep_tool.laws.estimate import Estimate, Params
from sweep_tool.laws.forms.regularised import Regularised
from sweep_tool.laws.grouped import GroupedLaw
from sweep_tool.laws.groups import first_or_named, in_order
from sweep_tool.laws.panels import BestLossByCompute, Panel
from sweep_tool.laws.runs import Runs
from sweep_tool.laws.solver import Array
from sweep_tool.laws.surface import Effect, Surface, loss_at

_DEVIATION = 1.0  # of the prior on the log of an efficiency, about 0


class RegularisedRecipes(Regularised, GroupedLaw):
    formula = "E + (A / (N * eff)^alpha + B / (D * token_eff)^beta)^gamma"
    inputs = GroupedLaw.inputs
    group_argument = "recipe"

    @staticmethod
    def choose_reference(runs: Runs, named: object) -> str:
        return first_or_named(runs, named)

    def loss(self, params: Params, rows: Rows) -> Array:
        known = [name.removeprefix("eff.") for name in params if name.startswith("eff.")]
        for name in set(rows["group"]) - set(known):
            raise SweepError(f"no run has the recipe {name}{suggest(name, known)}")
        size_factors = np.stack([params[f"eff.{name}"] for name in rows["group"]], axis=1)
        token_factors = np.stack([params[f"token_eff.{name}"] for name in rows["group"]], axis=1)
        return loss_at(
            params, np.asarray(rows["N"], float) * size_factors, np.asarray(rows["D"], float) * token_factors
        )

    def on(self, rows: pd.DataFrame) -> CurveOnRows:
        effects, nowhere = [], np.zeros(len(rows))
        for recipe in in_order(rows.group):
            if recipe != self.reference:
                own = (rows.group == recipe).to_numpy()
                effects.append(Effect(f"eff.{recipe}", own, nowhere, _DEVIATION))
                effects.append(Effect(f"token_eff.{recipe}", nowhere, own, _DEVIATION))
        return Surface(rows, effects, ones=[f"eff.{self.reference}", f"token_eff.{self.reference}"])

    def loss_panels(self, estimate: Estimate) -> Iterator[Panel]:
        yield BestLossByCompute(estimate.rows, self.fitted(estimate, estimate.rows), self.groups(estimate))
