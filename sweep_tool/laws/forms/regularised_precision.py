"""The law `regularised` with an efficiency for each precision. `auto` chooses it if the precision varies."""

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws.curve import CurveOnRows, Rows
from sweep_tool.laws.efficiency import EfficiencyLaw
from sweep_tool.laws.estimate import Params
from sweep_tool.laws.forms.regularised import Regularised
from sweep_tool.laws.groups import in_order
from sweep_tool.laws.solver import Array
from sweep_tool.laws.surface import Effect, Surface, loss_at

_DEVIATION = 1.5  # of the prior on the log of an efficiency, about 0


class RegularisedPrecision(Regularised, EfficiencyLaw):
    formula = "E + (A / (N * eff)^alpha + B / D^beta)^gamma"
    inputs = EfficiencyLaw.inputs
    interpolates_widths = True

    def loss(self, params: Params, rows: Rows) -> Array:
        size = np.asarray(rows["N"], float) * self.efficiency(params, list(rows["group"]))
        return loss_at(params, size, np.asarray(rows["D"], float))

    def efficiency(self, params: Params, names: list[str]) -> Array:
        fitted = {name.removeprefix("eff."): values for name, values in params.items() if name.startswith("eff.")}
        found = {name: fitted[name] if name in fitted else _between_widths(fitted, name) for name in set(names)}
        return np.stack([found[name] for name in names], axis=1)

    def on(self, rows: pd.DataFrame) -> CurveOnRows:
        effects = [
            Effect(f"eff.{group}", (rows.group == group).to_numpy(), np.zeros(len(rows)), _DEVIATION)
            for group in in_order(rows.group)
            if group != self.reference
        ]
        return Surface(rows, effects, ones=[f"eff.{self.reference}"])


def _between_widths(fitted: Params, name: str) -> Array:
    """Return the efficiency of a width that was not run. Its log is taken as linear in the rounding step, 2^-bits."""
    from scipy.interpolate import make_interp_spline

    try:
        step = 2.0 ** -float(name)
        known = sorted((2.0 ** -float(group), group) for group in fitted)
        line = make_interp_spline([each for each, _ in known], np.log([fitted[group] for _, group in known]), k=1)
    except ValueError:  # a precision is no number, or only one was run
        raise SweepError(f"no run has the precision {name}{suggest(name, fitted)}") from None
    return np.exp(line(step))
