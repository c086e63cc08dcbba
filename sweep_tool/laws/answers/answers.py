"""What every fit answers. `loss.py` does so for the laws of the loss, and two laws through optima have their own."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.answers.panels import Panel
from sweep_tool.laws.estimate import Estimate
from sweep_tool.laws.model.inputs import Labelled


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What a recipe must allow for, beside its budget."""

    memory: float | None = None  # the bytes that the weights may take
    serve_tokens: float | None = None  # that the budget must also cover


class Answers:
    """A subclass overrides the questions that it can answer, and refuses the others."""

    backtest_subject = "their loss"  # completes "fitted without the largest runs, it misses ..."
    arms: Labelled | None = None
    has_choices = False  # beside the size and the tokens

    def __init__(self, name: str, estimate: Estimate) -> None:
        self.name, self.estimate = name, estimate

    @property
    def arm_argument(self) -> str:
        """What questions and answers call a run's arm."""
        return self.arms.name if self.arms else "bits"

    def arm_names(self) -> list[str]:
        """List the arms, the reference first."""
        return list(dict.fromkeys([self.arms.reference, *self.arms.levels])) if self.arms else []

    def for_each_held(self, asked: pd.DataFrame) -> pd.DataFrame:
        """Repeat a question for each value of what it leaves out and no recipe chooses, such as the dataset."""
        return asked

    def names(self) -> list[str]:
        """List what a question may give, beside sizes."""
        return []

    def panels(self) -> list[Panel]:
        """List the panels of the fit's figure, in order."""
        raise self._predicts_no_loss()

    def predict(self, asked: pd.DataFrame) -> pd.DataFrame:
        """Add to each row of `asked` the law's prediction and its interval."""
        raise self._predicts_no_loss()

    def allocate(self, asked: pd.DataFrame, limits: Limits) -> pd.DataFrame:
        """Add to each row of `asked` the best value of all that it leaves open."""
        raise self._predicts_no_loss()

    def frontier(self, budgets: Iterable[float], group: str | None) -> pd.DataFrame:
        """Return the lowest `loss` that each budget of `flops` can buy, between `low` and `high`."""
        raise self._predicts_no_loss()

    def has_open_width(self, given: Collection[str]) -> bool:
        """Say whether there is a bit width to choose, once these names are given."""
        return False

    def best_bits(self, asked: pd.DataFrame, limits: Limits) -> pd.DataFrame:
        """Rank the precisions by the best loss that each reaches within the limits."""
        raise SweepError("the best bit width needs the law precision or precision-smooth, fitted to known widths")

    def _predicts_no_loss(self) -> SweepError:
        return SweepError(f"the law {self.name} does not predict a loss; fit chinchilla or another loss law")
