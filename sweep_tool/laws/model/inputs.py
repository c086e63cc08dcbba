"""What a law reads from a run, and the scale on which two runs are near or far."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws.estimate import Array, Normal, Rows
from sweep_tool.laws.table import groups
from sweep_tool.laws.table.groups import is_number, label
from sweep_tool.laws.table.numbers import parse_one
from sweep_tool.laws.table.runs import Runs
from sweep_tool.laws.table.variables import Column

DECADE = np.log(10)  # on every scale
_WIDE = 10  # the ratio of positive values from which a column with zeros gets a logarithmic scale


@dataclass(frozen=True)
class Scale:
    """A transform of a number, after which equal steps matter about equally."""

    kind: Literal["log", "linear", "near one"] = "log"
    constant: float = 0.0  # what `log` adds first, so that it takes 0; what `linear` divides by

    @classmethod
    def suiting(cls, values: Array) -> "Scale":
        positive = values[values > 0]
        if len(positive) == len(values):
            return cls()
        if values.min() == 0 and len(positive) and positive.max() >= _WIDE * positive.min():
            return cls("log", float(positive.min() / 3))
        return cls("linear", float(np.ptp(values) / DECADE) or 1.0)

    def forward(self, values: Array) -> Array:
        if self.kind == "linear":
            return values / self.constant
        if self.kind == "near one":
            return -np.log(1 - values)
        return np.log(np.maximum(np.abs(values + self.constant), 1e-300))

    def inverse(self, coordinates: Array) -> Array:
        if self.kind == "linear":
            return coordinates * self.constant
        if self.kind == "near one":
            return 1 - np.exp(-coordinates)
        return np.maximum(np.exp(coordinates) - self.constant, 0)

    def check(self, name: str, values: Array) -> None:
        if not np.isfinite(values).all():
            raise SweepError(f"{name} must be a finite number")
        if self.kind == "near one" and (values >= 1).any():
            raise SweepError(f"{name} must be below 1")
        if self.kind == "log" and ((values < 0) | (values + self.constant == 0)).any():
            raise SweepError(f"{name} must be {'0 or more' if self.constant else 'above 0'}")


class Coordinate(NamedTuple):
    """A range in which a recipe looks for the best value."""

    key: str
    low: float
    high: float
    steps: int = 41


@dataclass(frozen=True, kw_only=True)
class Input:
    name: str  # in questions, answers and messages
    key: str  # its column in the rows
    lies_on_a_scale: ClassVar[bool] = True  # unlike a precision or a category

    @property
    def keys(self) -> dict[str, str]:
        """The column of the rows for each name that a question may give."""
        return {self.name: self.key}

    def from_question(self, asked: pd.DataFrame) -> dict[str, Array]:
        """Check the values that a question gives for this input, and return them as columns of the rows."""
        return {key: numbers_of(asked[name]) for name, key in self.keys.items() if name in asked}

    @property
    def moves_the_edge(self) -> Normal:
        """The prior on how far a step in each of its coordinates moves the log of the rate at which runs diverge."""
        return Normal(0, 0.2)

    def implied(self, given: Mapping[str, Any] | pd.DataFrame) -> dict[str, Any]:
        """Return the sizes that a question leaves out, and that follow from what it gives for this input."""
        return {}

    def lacks(self, rows: Rows) -> list[str]:
        """List the names that a question must still give."""
        return [name for name, key in self.keys.items() if key not in rows]

    def coordinates(self, rows: Rows) -> list[Array]:
        """Place each row on this input's scale."""
        return []

    def labels(self, rows: Rows) -> Array | None:
        """Name each row's value, if the values lie on no scale."""
        return None

    def numbers(self, rows: Rows) -> dict[str, Array]:
        """Return the values that an expression for a run's cost may read, by name."""
        return {name: np.asarray(rows[key], float) for name, key in self.keys.items() if key in rows}

    def decades_beyond(self, rows: Rows, tried: Rows) -> Array | float:
        """Return how far each row lies outside the range that was tried."""
        beyond: Array | float = 0.0
        for own, known in zip(self.coordinates(rows), self.coordinates(tried), strict=True):
            beyond = np.hypot(beyond, np.maximum(0, np.maximum(known.min() - own, own - known.max())))
        return beyond / DECADE

    def names_to_show(self, rows: Rows) -> list[str]:
        """List the names against which its effect is drawn."""
        return list(self.keys)

    def set_to(self, name: str, values: Array, run: Mapping[str, float]) -> dict[str, Array]:
        """Return its columns for copies of a run in which one of its names takes each of these values."""
        others = {key: np.full(len(values), run[key]) for key in self.keys.values() if key in run}
        return others | {self.keys[name]: values}

    def dimensions(self, tried: Rows, given: Collection[str]) -> list[Coordinate]:
        """Say where to search for what a question leaves open. `given` has the keys that it sets.

        Unless a kind says otherwise, each of its columns is searched in logs, over the values that were tried.
        """
        logs = {key: np.log(np.asarray(tried[key], float)) for key in self.keys.values() if key not in given}
        return [Coordinate(key, values.min(), values.max()) for key, values in logs.items()]

    def values_at(self, point: Mapping[str, Array], given: Mapping[str, Array]) -> dict[str, Array]:
        """Return the columns that a point in those dimensions stands for."""
        return {key: np.exp(point[key]) for key in self.keys.values() if key in point}


@dataclass(frozen=True, kw_only=True)
class Numeric(Input):
    scale: Scale = Scale()

    def coordinates(self, rows: Rows) -> list[Array]:
        return [self.scale.forward(np.asarray(rows[self.key], float))]

    def dimensions(self, tried: Rows, given: Collection[str]) -> list[Coordinate]:
        (known,) = self.coordinates(tried)
        return [] if self.key in given else [Coordinate(self.key, known.min(), known.max())]

    def values_at(self, point: Mapping[str, Array], given: Mapping[str, Array]) -> dict[str, Array]:
        return {self.key: self.scale.inverse(point[self.key])} if self.key in point else {}


@dataclass(frozen=True, kw_only=True)
class Size(Numeric):
    """N, D or C."""

    @property
    def moves_the_edge(self) -> Normal:
        return {"N": Normal(-0.4, 0.25), "D": Normal(-0.03, 0.07), "C": Normal(-0.2, 0.15)}[self.key]


@dataclass(frozen=True, kw_only=True)
class Labelled(Input):
    levels: list[str]  # the values that were run, in order
    reference: str  # the level that the others are measured against
    is_arms: bool = False  # each level gets a curve, a speed and tuned settings of its own
    is_held: bool = False  # no recipe chooses its level, so each has an answer of its own
    lies_on_a_scale = False

    def from_question(self, asked: pd.DataFrame) -> dict[str, Array]:
        return {self.key: asked[self.name].map(label).to_numpy(str)} if self.name in asked else {}

    def labels(self, rows: Rows) -> Array:
        return np.asarray(rows[self.key], str)

    def numbers(self, rows: Rows) -> dict[str, Array]:
        return {}

    def dimensions(self, tried: Rows, given: Collection[str]) -> list[Coordinate]:
        return []

    def is_edge(self, level: str) -> bool:
        """Say whether a better level than this one might lie beyond those that were run."""
        return False

    def unknown(self, level: str) -> SweepError:
        return SweepError(f"no run has the {self.name} {level}{suggest(level, self.levels)}")


@dataclass(frozen=True, kw_only=True)
class Widths(Labelled):
    """Precisions, each with its width in bits where that is known."""

    widths: dict[str, float]

    def is_edge(self, level: str) -> bool:
        return level == min(self.widths, key=self.widths.__getitem__, default=None) and len(self.widths) > 1

    def width_of(self, level: str) -> float:
        if level in self.widths:
            return self.widths[level]
        return float(level) if is_number(level) else np.nan

    def bits(self, rows: Rows) -> Array:
        levels, places = np.unique(self.labels(rows), return_inverse=True)
        return np.array([self.width_of(level) for level in levels])[places].reshape(np.shape(rows[self.key]))

    def numbers(self, rows: Rows) -> dict[str, Array]:
        return {self.name: self.bits(rows)}

    def decades_beyond(self, rows: Rows, tried: Rows) -> Array:
        """Measure in the rounding step, which doubles with each bit less."""
        narrowest = np.nan_to_num(self.bits(tried), nan=np.inf).min()
        return np.nan_to_num(np.maximum(narrowest - self.bits(rows), 0), posinf=0) * np.log10(2)


def numbers_of(column: pd.Series) -> Array:
    if column.dtype.kind in "iuf":
        return column.to_numpy(float)
    return np.array([parse_one(value, str(column.name)) for value in column])


def precision_arms(column: Column, runs: Runs, reference: object) -> Widths:
    values = runs.rows[column.key]
    groups.warn_unless_widths(runs, column.name, values)
    return Widths(
        name=column.name,
        key=column.key,
        levels=groups.in_order(values),
        reference=groups.most_precise_or_named(runs, column.name, values, reference),
        widths=groups.bits_of_groups(runs, values),
        is_arms=True,
    )
