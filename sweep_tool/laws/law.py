"""What every law supplies. `tests/laws/test_law_contract.py` holds each one to it."""

from typing import ClassVar, Self

import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.estimate import Estimate
from sweep_tool.laws.panels import Panel
from sweep_tool.laws.settings import Settings


class Law:
    """A law overrides `fit`, `panels` and the questions that it can answer. It refuses the other questions.

    A law that predicts the loss gets all of these by extending `LossLaw`.
    """

    backtest_subject: ClassVar[str] = "their loss"  # completes "fitted without the largest runs, it misses ..."
    compares_precisions: ClassVar[bool] = False  # whether it takes the options `by` and `reference`
    interpolates_widths: ClassVar[bool] = False  # whether it predicts bit widths that were not run
    group_argument: ClassVar[str] = "bits"  # what questions and answers call the group of a run
    default_delta: ClassVar[float] = 1e-3  # Huber's threshold

    def __init__(self, name: str) -> None:
        self.name = name

    @classmethod
    def fit(cls, frame: pd.DataFrame, settings: Settings) -> Estimate:
        """Choose the table's rows and fit the law to them."""
        raise NotImplementedError

    @classmethod
    def restore(cls, name: str, estimate: Estimate) -> Self:
        """Rebuild the law that an estimate came from, so that it can answer questions."""
        return cls(name)

    def groups(self, estimate: Estimate) -> list[str]:
        """List the precisions or recipes that the fit tells apart, the reference first."""
        return []

    def panels(self, estimate: Estimate) -> list[Panel]:
        """List the panels of the fit's figure, in order."""
        raise self._predicts_no_loss()

    def predict(self, estimate: Estimate, asked: pd.DataFrame) -> pd.DataFrame:
        """Add to each row of `asked` the law's prediction and its interval."""
        raise self._predicts_no_loss()

    def allocate(self, estimate: Estimate, asked: pd.DataFrame) -> pd.DataFrame:
        """Add to each row of `asked` the best `n_params` and `tokens` for its `flops`."""
        raise self._predicts_no_loss()

    def best_bits(self, estimate: Estimate, memory: float | str, tokens: float | None) -> pd.DataFrame:
        """Rank the precisions by the loss of the model whose weights fill `memory` bytes."""
        raise SweepError("the best bit width needs the law precision or precision-smooth, fitted to known widths")

    def _predicts_no_loss(self) -> SweepError:
        return SweepError(f"the law {self.name} does not predict a loss; fit chinchilla or another loss law")
