"""What a strategy that aims at a big run reports about it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from sweep_tool.text import span

if TYPE_CHECKING:
    import pandas as pd

_LOSS = "loss"


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """The predicted metric of one target, between the bounds of its 95% interval."""

    name: str  # its settings, for people
    n_params: float | None  # None under a law that does not read it
    tokens: float | None
    group: str | None  # its precision or arm
    predicted: float
    low: float
    high: float
    recipe: dict[str, Any] = field(default_factory=dict)  # each chosen value with `_low` and `_high`, and its verdicts
    settings: dict[str, Any] = field(default_factory=dict)  # with which a confirmation trains that recipe
    scores: list[dict[str, Any]] = field(default_factory=list)  # each task's `value`, with its `low` and `high`
    is_confirmation: bool = False  # the figures above were recorded before the target itself was trained
    observed: float | None = None
    risk: float | None = None  # that it diverges or blows up, if the law has a rate
    time: dict[str, Any] = field(default_factory=dict)  # `gpu_hours` or `hours`, and `money`, as in a recipe
    observed_hours: float | None = None  # in the same unit
    metric: str = _LOSS  # what the figures are of
    of_loss: dict[str, Any] = field(default_factory=dict)  # where they are of a score: the same figures for the loss

    def as_json(self) -> dict[str, Any]:
        hidden = ("is_confirmation", "settings", "time")
        return {name: value for name, value in vars(self).items() if name not in hidden} | self.time

    @property
    def half_width(self) -> float:
        return (self.high - self.low) / 2 / abs(self.predicted)

    def lines(self) -> list[tuple[str, str]]:
        """Describe it for people. Each line has a title."""
        from sweep_tool.laws.answers.scores import Score
        from sweep_tool.laws.answers.wording import of_recipe

        interval = f"95%: {self.low:.4g} to {self.high:.4g}, ±{self.half_width:.1%}"
        lines = [("Target", self.name)]
        lines += [("" if number else "Recipe", line) for number, line in enumerate(of_recipe(self.recipe))]
        lines.append(
            ("Predicted", f"{'' if self.metric == _LOSS else self.metric + ' '}{self.predicted:.4g} ({interval})")
        )
        if self.risk is not None and not self.recipe:
            lines.append(("Risk", f"{self.risk:.1%} that the run diverges or blows up"))
        lines += [("" if number else "Takes", line) for number, line in enumerate(of_recipe(self.time))]
        for number, score in enumerate(each for each in self.scores if each["task"] != self.metric):
            lines.append(("" if number else "Scores", f"{score['task']} {Score(**score)}"))
        if self.observed is not None:
            side = "inside" if self.low <= self.observed <= self.high else "OUTSIDE"
            miss = abs(self.predicted - self.observed) / (abs(self.observed) or 1)
            lines.append(("Observed", f"{self.observed:.4g}: {side} the interval, and {miss:.1%} from the prediction"))
        if self.observed_hours and self.time:
            unit = "gpu_hours" if "gpu_hours" in self.time else "hours"
            side = (
                "inside" if self.time[f"{unit}_low"] <= self.observed_hours <= self.time[f"{unit}_high"] else "OUTSIDE"
            )
            took = f"{self.observed_hours:.3g} GPU-hours" if unit == "gpu_hours" else span(3600 * self.observed_hours)
            lines.append(("Took", f"{took}: {side} the range"))
        return lines


@dataclass(frozen=True, kw_only=True)
class BudgetForecast:
    """What the rest of the budget should buy."""

    points: int  # in all, with those that have been chosen
    flops: float  # still to spend on them
    gpu_hours: float | None = None  # the same, if the budget is in those and a run has been timed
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
    points: int  # that have a loss
    candidates: int
    flops: float | None  # spent or under way; None if runs have no FLOPs
    gpu_hours: float | None = None  # spent, if the budget is in those
    grid_flops: float | None  # the least that every candidate would cost, tuning included
    variables: str | None  # of its law: those of `fit.variables`, and the axes that became variables
    reference: str | None = None  # the arm that the others are compared with
    # These take time, so are worked out only for those who ask.
    warnings: Callable[[], list[str]]  # about what the law cannot allow for
    known: Callable[[], "pd.DataFrame"]  # the runs of `target.known`
    forecasts: Callable[[], list[Forecast]]  # empty until the law can be fitted
    best_bits: Callable[[], str | None]  # in the memory of the first target; None unless the law compares widths
    differences: Callable[[], list[list[dict[str, Any]]]]  # between the arms, for each entry of `at`
    verdicts: Callable[[], list[str]]  # the same in words
    budget_forecast: Callable[[], BudgetForecast]
    stages: Callable[[], list[Stage]]  # in the order in which the points were chosen
