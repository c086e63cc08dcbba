"""Width and depth, as one variable. The size follows from them, so all that is left to choose is the aspect.

In the general law, h is `cost` * u^2, where u is the log of width / depth over its best value. A ladder on which the
width follows from the depth, or a table that has only one of the two, has no aspect to choose, and no effect.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy  # which loads each of its slow parts on first use

from sweep_tool.laws.estimate import Array, Params, Rows
from sweep_tool.laws.model.inputs import Coordinate, Scale
from sweep_tool.laws.model.kinds.variable import SIZE_UNIT, Effect, Features, Influences, Variable
from sweep_tool.laws.model.law import Law, Parameter
from sweep_tool.laws.table.runs import Runs
from sweep_tool.laws.table.variables import Column
from sweep_tool.roles import Role

ASPECT = "aspect"  # what answers call width / depth

# The terms that a size may have, as powers of the width and the depth: blocks, embeddings, norms and the like.
_TERMS_OF_BOTH = [(2, 1), (1, 0), (1, 1), (2, 0), (0, 0)]
_TERMS_OF_ONE = [(3,), (2,), (1,), (0,)]
_EXACT, _TOO_ROUGH = 0.005, 0.1  # errors of the size, as shares
_ON_A_LADDER = 0.08  # the deviation of the log width, once the depth is known
_COST = (np.log(0.004), 1.0)
_DEVIATION_OF_BEST, _DEVIATION_OF_TREND = 1.0, 0.1
_ROUGHNESS = 0.2
_INFLUENCE = 0.25
_DEPTHS_NEARBY = range(-3, 5)  # in steps


@dataclass(frozen=True, kw_only=True)
class Shape(Variable):
    kind = "shape"
    stage = 1
    has_default = True

    sides: dict[str, str]  # the key of the width and then that of the depth, or just one of them
    steps: list[int]  # of which each side is a multiple
    terms: list[list[float]]  # of the size: a coefficient, and the power of each side
    ladder: list[float]  # the usual log width is the first, plus the second times the log depth
    is_free: bool  # whether the runs vary the aspect
    tokens: list[float] | None  # likewise their log in that of the size, if each shape had just one length
    is_size_assumed: bool

    @classmethod
    def from_columns(cls, columns: Sequence[Column], runs: Runs) -> Self | None:
        rows = runs.rows
        by_role = {each.role: each for each in reversed(columns) if each.is_numeric}
        own = [by_role[role] for role in (Role.WIDTH, Role.DEPTH) if role in by_role]
        if columns[0] not in own or "N" not in rows:
            return None
        keys = [each.key for each in own]
        shapes = rows.drop_duplicates([*keys, "N"])
        sides = shapes[keys].to_numpy(float).T
        if (sides <= 0).any() or not (terms := _size_terms(sides, shapes.N.to_numpy(float))):
            return None
        ladder, is_free = _ladder(np.log(sides))
        has_one_length = "D" in rows and rows.groupby(keys).D.nunique().max() == 1 < rows.N.nunique()
        slope, start = np.polyfit(np.log(rows.N), np.log(rows.D), 1) if has_one_length else (0, 0)
        return cls(
            name="shape",
            key="shape",
            sides={each.name: each.key for each in own},
            steps=[max(1, math.gcd(*np.round(side).astype(int).tolist())) for side in sides],
            terms=terms,
            ladder=ladder,
            is_free=is_free,
            tokens=[float(start), float(slope)] if has_one_length else None,
            is_size_assumed=runs.is_size_assumed,
        )

    @property
    def keys(self) -> dict[str, str]:
        return self.sides

    def _sides(self, rows: Rows) -> list[Array]:
        return [np.asarray(rows[key], float) for key in self.sides.values()]

    def size(self, rows: Rows) -> Array:
        sides = self._sides(rows)
        return np.asarray(sum(factor * math.prod(map(pow, sides, powers)) for factor, *powers in self.terms))

    def from_question(self, asked: pd.DataFrame) -> dict[str, Array]:
        given = super().from_question(asked)
        for name, key in self.sides.items():
            Scale().check(name, given.get(key, np.ones(1)))
        return given

    def implied(self, given: Mapping[str, Any] | pd.DataFrame) -> dict[str, Any]:
        """A shape gives the size. On a ladder that trains each shape for one length, it also gives the tokens."""
        found: dict[str, Any] = {}
        settled = [key for key in self.sides.values() if key in given]
        if "N" not in given and not {"D", "C"} <= set(given) and len(settled) > self.is_free:
            found["N"] = self.size(self._on_the_ladder(given))
        if self.tokens and len(settled) > self.is_free and not {"D", "C"} & set(given):
            found["D"] = np.exp(self.tokens[0]) * {**given, **found}["N"] ** self.tokens[1]
        return found

    def _on_the_ladder(self, given: Mapping[str, Any], offset: Array | float = 0.0) -> dict[str, Array]:
        """Return both sides, where one may be lacking. The log of the width is `offset` above the usual."""
        if len(self.sides) == 1:
            return {key: given[key] for key in self.sides.values()}
        (width, depth), (start, slope) = self.sides.values(), self.ladder
        if depth not in given:
            return {width: given[width], depth: (given[width] / np.exp(start + offset)) ** (1 / slope)}
        return {width: given.get(width, np.exp(start + offset) * given[depth] ** slope), depth: given[depth]}

    def _offset(self, rows: Rows) -> Array:
        width, depth = self._sides(rows)
        return np.log(width) - self.ladder[0] - self.ladder[1] * np.log(depth)

    def coordinates(self, rows: Rows) -> list[Array]:
        return [self._offset(rows)] if len(self.sides) > 1 else []

    def numbers(self, rows: Rows) -> dict[str, Array]:
        found = super().numbers(rows)
        return found | ({ASPECT: np.divide(*found.values())} if self.is_free and len(found) > 1 else {})

    def names_to_show(self, rows: Rows) -> list[str]:
        return [ASPECT] if self.is_free else []

    def set_to(self, name: str, values: Array, run: Mapping[str, float]) -> dict[str, Array]:
        return self.of_size(np.full(len(values), run["N"]), {self.key: np.log(values) - self.ladder[0]}, {})

    def dimensions(self, tried: Rows, given: Collection[str]) -> list[Coordinate]:
        if not self.is_free or any(key in given for key in self.sides.values()):
            return []
        offsets = self._offset(tried)
        return [Coordinate(self.key, offsets.min(), offsets.max())]

    def values_at(self, point: Mapping[str, Array], given: Mapping[str, Array]) -> dict[str, Array]:
        """Return any shape, until the size is known. `of_size` then gives the right one."""
        return {
            key: np.array(float(step))
            for key, step in zip(self.sides.values(), self.steps, strict=True)
            if key not in given
        }

    def of_size(self, size: Array, point: Mapping[str, Array], given: Mapping[str, Array]) -> dict[str, Array]:
        """Return the sides that give this size, with the aspect of a point or the side that is given."""
        *_, last = open_keys = [key for key in self.sides.values() if key not in given] or [""]
        if not last:
            return {}

        def sides(log: Array) -> dict[str, Array]:
            known = {key: given[key] for key in self.sides.values() if key not in open_keys}
            return self._on_the_ladder(known | {last: np.exp(log)}, point.get(self.key, 0.0))

        log = np.full(np.shape(size), 4.0)
        for _ in range(6):  # Newton's method, on what is nearly a straight line
            here, further = (np.log(self.size(sides(log + step)) / size) for step in (0, 0.01))
            log = np.clip(log - 0.01 * here / (further - here), -5, 20)
        return sides(log)

    def buildable(self, run: Mapping[str, float], given: Collection[str]) -> pd.DataFrame:
        """List shapes near a run's that are whole multiples of the steps. They keep the sides that are given."""
        step_of = dict(zip(self.sides.values(), self.steps, strict=True))
        *others, last = [key for key in self.sides.values() if key not in given]
        moves = np.array(_DEPTHS_NEARBY if others and self.is_free else (0, 1))
        shapes = {key: np.full(len(moves), run[key]) for key in self.sides.values() if key in given}
        shapes[last] = step_of[last] * np.maximum(1, run[last] // step_of[last] + moves)
        if not others:
            return pd.DataFrame(shapes).drop_duplicates()
        (width,) = others
        if self.is_free:
            steps = self.of_size(np.full(len(moves), run["N"]), {}, shapes)[width] / step_of[width]
            widths = [np.floor(steps), np.ceil(steps)]
        else:
            widths = [np.round(self._on_the_ladder(shapes)[width] / step_of[width])]
        found = pd.concat(pd.DataFrame({width: step_of[width] * np.maximum(1, each), **shapes}) for each in widths)
        return found.drop_duplicates(ignore_index=True)

    @property
    def influences(self) -> Influences:
        return {self.name: _INFLUENCE} if self.is_free else {}

    def parameters(self, earlier: Influences) -> list[Parameter]:
        if len(self.sides) == 1:
            return []
        return [
            Parameter.near("h.shape_best", 0, _DEVIATION_OF_BEST),
            Parameter.near("h.shape_cost", *_COST),
            Parameter.near("h.shape*N", 0, _DEVIATION_OF_TREND),
        ]

    def effect(self, params: Params, rows: Rows, earlier: Features) -> Effect:
        if len(self.sides) == 1:
            return Effect()
        offset = self._offset(rows)
        distance = offset - params["h.shape_best"] - params["h.shape*N"] * SIZE_UNIT * earlier["N"]
        level = np.exp(params["h.shape_cost"]) * distance * distance
        return Effect(level=level, roughness=_ROUGHNESS * level, features={self.name: offset} if self.is_free else {})


def shape_of(law: Law) -> Shape | None:
    return next((each for each in law.inputs if isinstance(each, Shape)), None)


def _size_terms(sides: Array, sizes: Array) -> list[list[float]]:
    """Return the fewest terms that give the runs' sizes, or none if those do not follow from the sides."""
    known = _TERMS_OF_BOTH if len(sides) > 1 else _TERMS_OF_ONE
    best: tuple[float, list[list[float]]] = (_TOO_ROUGH, [])
    for count in (1, 2, 3):
        for powers in combinations(known, count):
            design = np.prod(sides.T[:, None] ** np.array(powers), axis=-1) / sizes[:, None]
            scales = design.max(axis=0)
            factors, miss = scipy.optimize.nnls(design / scales, np.ones(len(sizes)))
            grows_with_each_side = (np.array(powers)[factors > 0].prod(axis=1) > 0).any()
            if grows_with_each_side and (error := miss / np.sqrt(len(sizes))) < best[0] - 1e-6:
                best = error, [[float(each), *power] for each, power in zip(factors / scales, powers, strict=True)]
        if best[0] < _EXACT:
            break
    return best[1]


def _ladder(logs: Array) -> tuple[list[float], bool]:
    """Return the line of the log width in the log depth, and whether the runs leave that line."""
    if len(logs) == 1:
        return [0.0, 1.0], False
    width, depth = logs
    if np.ptp(depth) > 0:
        slope, start = np.polyfit(depth, width, 1)
        if slope > 0.2 and np.std(width - start - slope * depth) < _ON_A_LADDER:
            return [float(start), float(slope)], False
    return [float((width - depth).mean()), 1.0], True
