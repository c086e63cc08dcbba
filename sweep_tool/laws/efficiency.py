"""Laws in which a precision scales the model's size by an efficiency."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Self

import numpy as np
import pandas as pd

from sweep_tool.laws import groups, questions
from sweep_tool.laws.curve import Rows
from sweep_tool.laws.estimate import Estimate, Params, middle_95
from sweep_tool.laws.grouped import GroupedLaw
from sweep_tool.laws.numbers import parse_bytes
from sweep_tool.laws.panels import MAX_CURVES, BestLossByCompute, Efficiency, LossByPrecision, LossBySize, Panel, Series
from sweep_tool.laws.runs import Runs
from sweep_tool.laws.settings import Settings
from sweep_tool.laws.solver import Array
from sweep_tool.laws.terms import SIZE_TERM, SumOfTerms, TermsOnRows


class EfficiencyLaw(GroupedLaw):
    @abstractmethod
    def efficiency(self, params: Params, names: list[str]) -> Array:
        """Return the efficiency of each named group, in the shape (sets, groups)."""

    def widths_to_rank(self, widths: dict[str, float]) -> dict[str, float]:
        """Choose the precisions that `best_bits` compares, given those that were run."""
        return widths

    def efficiency_between(self, estimate: Estimate, widths: list[float]) -> Series | None:
        """Return the efficiency against bits over the range of these widths, if the law predicts it."""
        return None

    @classmethod
    def read(cls, frame: pd.DataFrame, settings: Settings) -> tuple[Self, Runs]:
        law, runs = super().read(frame, settings)
        widths = groups.bits_of_groups(runs)
        if runs.rows.group.nunique() > 1 and (set(widths) != set(runs.rows.group) or len(set(widths.values())) == 1):
            column = runs.columns["group"]
            runs.warnings.append(
                f"{column} does not look like a bit width, and --by only scales N, so eff misreads any other gain; "
                f"to learn which recipe is better and by how much, use --compare {column}"
            )
        return law, runs

    def bit_widths(self, runs: Runs) -> dict[str, float]:
        return groups.bits_of_groups(runs)

    def best_bits(self, estimate: Estimate, memory: float | str, tokens: float | None) -> pd.DataFrame:
        known_widths = estimate.details["bits"]
        if not known_widths:
            return super().best_bits(estimate, memory, tokens)  # which refuses
        widths = self.widths_to_rank(known_widths)
        sizes = 8 * parse_bytes(memory, "memory") / np.array(list(widths.values()))
        if tokens is None:
            tokens = float(estimate.rows.D.max())  # the order is the same for any number
        asked = questions.tabulate({"bits": list(widths), "n_params": sizes, "tokens": tokens})
        return self.predict(estimate, asked).sort_values("loss", ignore_index=True)

    def loss_panels(self, estimate: Estimate) -> Iterator[Panel]:
        rows, bits = estimate.rows, estimate.details["bits"] or {}
        names = sorted(groups.in_order(rows.group), key=lambda name: bits.get(name, np.inf))
        if rows.N.nunique() <= MAX_CURVES:
            yield LossBySize(self.comparable(rows), precision=self.reference)
        yield BestLossByCompute(rows, self.fitted(estimate, rows), names)

        # Runs at other budgets are moved along the law to the largest, so that each precision has one curve.
        tokens = float(rows.D.max())
        moved = rows.loss * self.fitted(estimate, rows.assign(D=tokens)) / self.fitted(estimate, rows)
        yield LossByPrecision(rows.assign(loss=moved), tokens, names)

        widths = [bits[name] for name in names] if len(set(bits.values())) == len(names) else None
        low, high = middle_95(self.efficiency(estimate.draws, names))
        yield Efficiency(
            groups=names,
            widths=widths,
            best=self.efficiency(estimate.best, names)[0],
            low=low,
            high=high,
            between=self.efficiency_between(estimate, widths) if widths else None,
        )


class EfficiencyInTerms(EfficiencyLaw, SumOfTerms):
    """E + A / (N eff)^alpha + B / D^beta."""

    def reducible_loss(self, params: Params, rows: Rows) -> Array:
        effective_size = np.asarray(rows["N"], float) * self.efficiency(params, list(rows["group"]))
        return super().reducible_loss(params, {"N": effective_size, "D": np.asarray(rows["D"])})


class EfficiencyOnRows(TermsOnRows, ABC):
    """The terms in N and D with N scaled by an efficiency, for the solver."""

    @abstractmethod
    def log_efficiency(self, theta: Array) -> Array:
        """Return the log of each row's efficiency, in the shape (sets, rows)."""

    @abstractmethod
    def fill_efficiency_slopes(self, slopes: Array, theta: Array, by_log_efficiency: Array) -> None:
        """Set the slopes of the efficiency's own parameters, given the loss's slope in the log of the efficiency."""

    def log_inputs(self, theta: Array) -> list[Array]:
        log_size, log_tokens = self.centred_logs
        return [log_size + self.log_efficiency(theta), log_tokens]

    def slopes(self, theta: Array, log_inputs: list[Array], by_log_term: list[Array]) -> Array:
        slopes = super().slopes(theta, log_inputs, by_log_term)
        by_log_size_term, _ = by_log_term
        self.fill_efficiency_slopes(slopes, theta, -self.column(theta, SIZE_TERM.exponent) * by_log_size_term)
        return slopes
