"""What a strategy that aims at a big run reports about it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """The predicted loss of one target, between the bounds of its 95% interval."""

    name: str  # its settings, for people
    n_params: float | None  # None under a law that does not read it
    tokens: float | None
    group: str | None  # its precision or recipe
    predicted: float
    low: float
    high: float
    is_confirmation: bool = False  # the figures above were recorded before the target itself was trained
    observed: float | None = None

    def as_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "is_confirmation"}

    @property
    def half_width(self) -> float:
        return (self.high - self.low) / 2 / self.predicted


@dataclass(frozen=True, kw_only=True)
class Prospect:
    """What the rest of the budget should buy."""

    points: int  # in all, with those that have been chosen
    flops: float  # still to spend on them
    flops_to_confirm: float  # beyond the budget
    half_width: float | None  # of the widest interval; None if it cannot be told before the first results
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class Stage:
    """One point that has a result."""

    run_id: str  # of a run that stands for it
    forecasts: list[Forecast]  # from the points up to this one; empty where the law was not refitted


@dataclass(frozen=True, kw_only=True)
class Prediction:
    forecasts: list[Forecast]  # empty until the law can be fitted
    points: int  # that have a loss
    candidates: int
    flops: float | None  # spent or under way; None if runs have no FLOPs
    grid_flops: float | None  # the least that every candidate would cost, tuning included
    # These take time, so are worked out only for those who ask.
    best_bits: Callable[[], str | None]  # in the memory of the first target; None unless the law compares widths
    prospect: Callable[[], Prospect]
    stages: Callable[[], list[Stage]]  # in the order in which the points were chosen
