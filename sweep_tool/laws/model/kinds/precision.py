"""The format of the weights. Its efficiency rises with the bits, unless paired runs clearly say otherwise.

Each precision's log efficiency is that of the next wider one, less a step that cannot be negative. A few noisy runs
would otherwise often put 4 bits above 16.

In the general law, f is ln `eff`. A multiple of -f goes to h and grows with D, since no size makes up for a very
coarse format. A narrower width may beat a wider one only if it clearly does so in three or more pairs of runs that
agree in all else.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from sweep_tool.laws.estimate import Array, Normal, Params, Rows
from sweep_tool.laws.model.inputs import Widths
from sweep_tool.laws.model.kinds.category import LabelledVariable
from sweep_tool.laws.model.kinds.variable import SIZE_UNIT, Effect, Features, Influences
from sweep_tool.laws.model.law import Parameter
from sweep_tool.laws.table import groups
from sweep_tool.laws.table.runs import Runs
from sweep_tool.laws.table.variables import Column
from sweep_tool.roles import Role

_LOSS_PER_ROUNDING_STEP = 6.0  # the log efficiency is usually about minus this times 2^-bits
_LEAST_DEVIATION = 0.1  # of the prior on a step, beyond the step's usual size
_FREE_DEVIATION = 1.5  # of the prior on a step that has no order to keep
_ON_FLOOR = Normal(0.03, 0.03)  # how much each unit of lost log efficiency also raises the log loss, at any size
# The exponent of that in the tokens. Longer runs lose more to rounding (Kumar et al. 2024, Chen et al. 2025).
# Small runs say little of it, and a loose prior lets their noise decide the large runs.
_WITH_TOKENS = Normal(0.13, 0.02)
_FEWEST_PAIRS = 3
_SMALLEST_INVERSION = 0.002  # in log loss
_INFLUENCE = 0.3


@dataclass(frozen=True, kw_only=True)
class Precision(Widths, LabelledVariable):
    kind = "precision"
    stage = 3

    inverted: list[str] = field(default_factory=list)  # those that beat the next wider precision in paired runs

    @classmethod
    def from_columns(cls, columns: Sequence[Column], runs: Runs) -> Self | None:
        column = columns[0]
        values = runs.rows[column.key]
        widths = groups.bits_of_groups(runs, values) if column.role is Role.PRECISION else {}
        if len(set(widths.values())) < 2:
            return None
        levels = groups.in_order(values)
        widest = max(widths, key=widths.__getitem__)
        return cls(name=column.name, key=column.key, levels=levels, reference=widest, widths=widths)

    @property
    def _widest(self) -> str:
        """The level that no other has to stay below. Among formats of one width, that is the reference."""
        return max(self.levels, key=lambda level: (self.widths.get(level, 0), level == self.reference))

    def _is_ordered(self, level: str) -> bool:
        return self.widths.get(level, np.inf) < self.widths.get(self._widest, 0)

    def _next_wider(self, level: str) -> str:
        """Return the level that this one is measured from. A width that has several formats is passed over."""
        if not self._is_ordered(level):
            return self._widest
        all_widths = list(self.widths.values())
        wider = [
            each for each, bits in self.widths.items() if bits > self.widths[level] and all_widths.count(bits) == 1
        ]
        return min([self._widest, *wider], key=self.widths.__getitem__)

    def with_inversions(self, runs: Runs, point: list[str]) -> Self:
        """Free each precision that clearly beats the next wider one, in runs that agree in the rest of `point`."""
        from scipy.special import stdtrit

        rows, inverted = runs.rows, []
        others = [rows[key] for key in point if key != self.key] or [pd.Series(0, rows.index)]
        losses = np.log(rows.loss).groupby([*others, rows[self.key]]).mean().unstack()
        for level in filter(self._is_ordered, self.levels):
            gains = (losses[self._next_wider(level)] - losses[level]).dropna()
            if len(gains) < _FEWEST_PAIRS:
                continue
            margin = stdtrit(len(gains) - 1, 0.995) * gains.sem()
            if gains.mean() > max(margin, _SMALLEST_INVERSION):
                inverted.append(level)
                runs.warnings.append(
                    f"{self.name} {level} beats the wider {self._next_wider(level)} by {gains.mean():.1%} in "
                    f"{len(gains)} pairs of runs, so the law lets it; check that both were tuned alike"
                )
        return replace(self, inverted=inverted)

    @property
    def influences(self) -> Influences:
        return {self.name: _INFLUENCE}

    def parameters(self, earlier: Influences) -> list[Parameter]:
        found = []
        if not self.inverted:  # where fewer bits do better, rounding is not what sets them apart
            found.append(Parameter(f"h.{self.name}", 0.0, 1.0, _ON_FLOOR))
            if "D" in earlier:
                found.append(Parameter.near(f"h.{self.name}*D", *_WITH_TOKENS))
        for level in self.levels:
            name = f"step.{self.tag(level)}"
            if self._is_ordered(level) and level not in self.inverted:
                own, wider = (2.0 ** -self.widths[each] for each in (level, self._next_wider(level)))
                usual = _LOSS_PER_ROUNDING_STEP * (own - wider)
                found.append(Parameter(name, 0.0, 20.0, Normal(usual, usual + _LEAST_DEVIATION)))
            elif level != self._widest:
                found.append(Parameter.near(name, 0, _FREE_DEVIATION))
        return found

    def natural(self, solved: Params) -> Params:
        found = dict(solved)
        steps = {level: found.pop(f"step.{self.tag(level)}") for level in self.levels if level != self._widest}

        def log_efficiency(level: str) -> Array:
            if level == self._widest:
                return np.zeros(solved["E"].shape)
            return log_efficiency(self._next_wider(level)) - steps[level]

        of_reference = log_efficiency(self.reference)
        return found | {f"eff.{self.tag(level)}": np.exp(log_efficiency(level) - of_reference) for level in self.levels}

    def _blend(self, label: str) -> dict[str, float]:
        """Say how much of each level's log efficiency a width has. It is linear in the rounding step, 2^-bits."""
        if label in self.levels:
            return {label: 1.0}
        if len(self.levels) < 2 or not all(map(groups.is_number, (label, *self.levels))):
            raise self.unknown(label)
        known = sorted(self.levels, key=float)
        place = int(np.clip(np.searchsorted(list(map(float, known)), float(label)), 1, len(known) - 1))
        narrower, own, wider = (2.0 ** -float(each) for each in (known[place - 1], label, known[place]))
        share = (own - wider) / (narrower - wider)
        return {known[place - 1]: share, known[place]: 1 - share}

    def effect(self, params: Params, rows: Rows, earlier: Features) -> Effect:
        labels = self.labels(rows)
        size: Array = np.zeros(1)
        for label in np.unique(labels):
            for level, share in self._blend(label).items():
                size = size + np.log(params[f"eff.{self.tag(level)}"]) * (share * (labels == label))
        coarseness = np.nan_to_num(np.log2(16 / self.bits(rows))) / 2  # 0 at 16 bits, and 1 at 4
        on_floor = params.get(f"h.{self.name}", 0.0)  # there is none if a narrower width does better
        if (name := f"h.{self.name}*D") in params:
            on_floor = on_floor * np.exp(params[name] * SIZE_UNIT * earlier["D"])
        return Effect(size=size, level=-on_floor * size, features={self.name: coarseness})
