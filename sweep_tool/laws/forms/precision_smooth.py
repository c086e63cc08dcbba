"""The Chinchilla law with an efficiency that is a smooth function of bits, so it predicts widths that were not run."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.efficiency import EfficiencyInTerms, EfficiencyOnRows
from sweep_tool.laws.estimate import Estimate, Params
from sweep_tool.laws.panels import Series
from sweep_tool.laws.solver import Array
from sweep_tool.laws.terms import Limits, Term, TermsOnRows

_LOG_LIMITS = {"bit_scale": Limits(-3.0, 4.0), "bit_power": Limits(-4.0, 4.5)}


class PrecisionSmooth(EfficiencyInTerms):
    interpolates_widths = True
    formula = "E + A / (N * eff)^alpha + B / D^beta, eff ~ (1 - exp(-bits / bit_scale))^bit_power"

    def efficiency(self, params: Params, names: list[str]) -> Array:
        scale, power = params["bit_scale"][:, None], params["bit_power"][:, None]
        return np.exp(power * (_log_saturation(_widths(names), scale) - _log_saturation(float(self.reference), scale)))

    def on(self, rows: pd.DataFrame) -> TermsOnRows:
        return _OnRows(self.terms, rows, self.reference)

    def widths_to_rank(self, widths: dict[str, float]) -> dict[str, float]:
        """Add every whole number of bits between the widths that were run."""
        whole = range(math.ceil(min(widths.values())), int(max(widths.values())) + 1)
        return widths | {str(bits): float(bits) for bits in whole}

    def efficiency_between(self, estimate: Estimate, widths: list[float]) -> Series:
        bits = np.geomspace(min(widths), max(widths), 60)
        return Series(bits, self.efficiency(estimate.best, list(map(str, bits)))[0])


class _OnRows(EfficiencyOnRows):
    """Theta ends with the logs of `bit_scale` and `bit_power`."""

    def __init__(self, terms: Sequence[Term], rows: pd.DataFrame, reference: str) -> None:
        super().__init__(terms, rows, others=_LOG_LIMITS)
        self.bits = _widths(rows.group)
        self.reference_bits = float(reference)

    def _scale_and_power(self, theta: Array) -> tuple[Array, Array]:
        return np.exp(self.column(theta, "bit_scale")), np.exp(self.column(theta, "bit_power"))

    def log_efficiency(self, theta: Array) -> Array:
        scale, power = self._scale_and_power(theta)
        return power * (_log_saturation(self.bits, scale) - _log_saturation(self.reference_bits, scale))

    def fill_efficiency_slopes(self, slopes: Array, theta: Array, by_log_efficiency: Array) -> None:
        scale, power = self._scale_and_power(theta)
        own = _saturation_slope(self.bits, scale) * power
        reference = _saturation_slope(self.reference_bits, scale) * power
        slopes[:, self.index["bit_scale"]] = by_log_efficiency * (own - reference)
        slopes[:, self.index["bit_power"]] = by_log_efficiency * self.log_efficiency(theta)

    def params(self, theta: Array) -> Params:
        params = super().params(theta)
        return params | {name: np.exp(params[name]) for name in _LOG_LIMITS}


def _log_saturation(bits: Array | float, scale: Array) -> Array:
    """Return log(1 - exp(-bits / scale))."""
    return np.log(-np.expm1(-bits / scale))


def _saturation_slope(bits: Array | float, scale: Array) -> Array:
    """Return the slope of `_log_saturation` in the log of the scale."""
    ratio = np.minimum(bits / scale, 500)  # so that its exponential does not overflow
    return -ratio / np.expm1(ratio)


def _widths(groups: Iterable[str]) -> Array:
    try:
        return np.array([float(group) for group in groups])
    except ValueError:
        raise SweepError("precision-smooth needs a number of bits in each row; name that column with --by") from None
