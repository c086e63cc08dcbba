"""Shares of one whole, such as those of the data's sources. Any share may be 0.

In the general law, h falls with the log of the sources' mean worth, and has terms in each share and its log. The whole
may change with N and D.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.estimate import Array, Params, Rows
from sweep_tool.laws.model.inputs import Coordinate
from sweep_tool.laws.model.kinds.variable import Effect, Features, Influences, Variable
from sweep_tool.laws.model.law import Parameter
from sweep_tool.laws.table.compute import SIZES
from sweep_tool.laws.table.runs import Runs
from sweep_tool.laws.table.variables import SHARES_TOLERANCE, Column
from sweep_tool.roles import Role

_SMALL_SHARE = 0.003  # added before a share's log is taken
_USUAL_SLOPE = 0.05  # of the log loss in the log of the useful share
# The deviations of the priors.
_OF_WORTH = 2.0  # on the log of what a source is worth
_OF_SHARE = 0.1
_OF_LOG_SHARE = 0.02
_OF_TREND = 0.1  # on how the whole effect grows with N or D
_DECIMALS = 10  # so that a source that is best left out gets a share of exactly 0
_DISTANCE = 3.0  # between the square roots of shares, in the units of the other variables' logs


@dataclass(frozen=True, kw_only=True)
class Mixture(Variable):
    """Each source has a worth, and the loss falls as a power of the mixture's mean worth.

    Each source also has a term in its share and one in that share's log, so its first few percent may count most.
    """

    kind = "mixture"
    stage = 3

    shares: dict[str, str]  # the key of each source
    largest: dict[str, float]  # the largest share that was tried, by key

    @classmethod
    def from_columns(cls, columns: Sequence[Column], runs: Runs) -> Self | None:
        if columns[0].role is not Role.SHARE:
            return None
        shares = {each.name: each.key for each in columns if each.role is Role.SHARE}
        largest = {key: float(runs.rows[key].max()) for key in shares.values()}
        return cls(name="mixture", key="mixture", shares=shares, largest=largest)

    def rounded(self, best: Mapping[str, float], tried: pd.DataFrame) -> list[dict[str, float]]:
        """Round to three decimals, and let the largest keep the sum as it was."""
        found = {name: round(share, 3) for name, share in best.items()}
        largest = max(found, key=found.__getitem__)
        found[largest] = round(found[largest] + sum(best.values()) - sum(found.values()), 6)
        return [found]

    @property
    def keys(self) -> dict[str, str]:
        return self.shares

    def from_question(self, asked: pd.DataFrame) -> dict[str, Array]:
        """A source that is left out has no share, if the others make up the whole."""
        given = super().from_question(asked)
        for name, key in self.shares.items():
            if key in given and not (given[key] >= 0).all():
                raise SweepError(f"{name} is a share, so must be 0 or more")
        whole = sum(given.values(), start=np.zeros(len(asked)))
        if (np.abs(whole - 1) <= SHARES_TOLERANCE).all():
            return {key: given.get(key, 0.0) / whole for key in self.shares.values()}
        if len(given) == len(self.shares) or (whole > 1).any():
            names = ", ".join(name for name in self.shares if name in asked)
            raise SweepError(f"the shares {names} sum to {whole[np.abs(whole - 1).argmax()]:.3g}, and must sum to 1")
        return given

    def coordinates(self, rows: Rows) -> list[Array]:
        return [_DISTANCE * np.sqrt(np.asarray(rows[key], float)) for key in self.shares.values()]

    def set_to(self, name: str, values: Array, run: Mapping[str, float]) -> dict[str, Array]:
        """The other sources keep their proportions."""
        others = {key: run[key] + 1e-14 for each, key in self.shares.items() if each != name}
        whole = sum(others.values())
        return {self.shares[name]: values, **{key: (1 - values) * share / whole for key, share in others.items()}}

    def dimensions(self, tried: Rows, given: Collection[str]) -> list[Coordinate]:
        return [Coordinate(key, 0.0, 1.0) for key in self.shares.values() if key not in given]

    def values_at(self, point: Mapping[str, Array], given: Mapping[str, Array]) -> dict[str, Array]:
        """The open sources divide what the given ones leave, by the squares of their coordinates.

        None gets more than was tried, unless the others cannot take the rest.
        """
        keys = [key for key in self.shares.values() if key in point]
        if not keys:
            return {}
        weights = np.array(np.broadcast_arrays(*(point[key] ** 2 + 1e-14 for key in keys)))
        left = np.maximum(1 - sum(given[key] for key in self.shares.values() if key in given), 0)
        caps = np.array([self.largest[key] for key in keys]).reshape(-1, *[1] * (weights.ndim - 1))
        caps = caps * np.maximum(1, left / caps.sum())
        is_full = np.zeros(weights.shape, bool)
        while True:
            open_weights = np.where(is_full, 0, weights)
            rest = left - (caps * is_full).sum(axis=0)
            shares = np.where(is_full, caps, rest * open_weights / np.maximum(open_weights.sum(axis=0), 1e-300))
            if not (shares > caps).any():
                return dict(zip(keys, shares.round(_DECIMALS), strict=True))
            is_full = is_full | (shares > caps)

    def parameters(self, earlier: Influences) -> list[Parameter]:
        found = [Parameter.near("h.mixture", np.log(_USUAL_SLOPE), 1.0)]
        for name in self.shares:
            found.append(Parameter.near(f"h.worth {name}", 0, _OF_WORTH))
            found.append(Parameter.near(f"h.{name}", 0, _OF_SHARE))
            found.append(Parameter.near(f"h.log {name}", 0, _OF_LOG_SHARE))
        return found + [Parameter.near(f"h.mixture*{name}", 0, _OF_TREND) for name in earlier if name in SIZES]

    def effect(self, params: Params, rows: Rows, earlier: Features) -> Effect:
        even = 1 / len(self.shares)  # an even mixture has no effect
        level: Array = np.zeros(1)
        mean_worth, if_even = level, level
        for name, key in self.shares.items():
            share, worth = np.asarray(rows[key], float), np.exp(params[f"h.worth {name}"])
            mean_worth, if_even = mean_worth + worth * share, if_even + worth * even
            in_logs = np.log((share + _SMALL_SHARE) / (even + _SMALL_SHARE))
            level = level + params[f"h.{name}"] * (share - even) + params[f"h.log {name}"] * in_logs
        level = level - np.exp(params["h.mixture"]) * np.log(mean_worth / if_even)
        for name in SIZES:
            if name in earlier:
                level = level * np.exp(params[f"h.mixture*{name}"] * earlier[name])
        return Effect(level=level)
