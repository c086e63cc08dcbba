"""What all laws of the loss share: how they are fitted, and how they answer."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Self, cast

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws import checks, intervals, points, questions, uncertainty
from sweep_tool.laws.curve import Curve, Optimum
from sweep_tool.laws.error_model import estimate_scales, nudged_params
from sweep_tool.laws.estimate import Details, Estimate, Params, middle_95
from sweep_tool.laws.law import Law
from sweep_tool.laws.optimum import optimise
from sweep_tool.laws.panels import (
    MAX_CURVES,
    BestLossByCompute,
    LossByCompute,
    LossByRate,
    LossBySize,
    Panel,
    Residuals,
)
from sweep_tool.laws.reading import read_runs
from sweep_tool.laws.runs import Runs
from sweep_tool.laws.settings import Settings
from sweep_tool.laws.solver import Array, Objective

_MAX_CELLS = 10_000_000  # rows times parameters times draws; a large table gets fewer draws
_MIN_DRAWS = 100
_SIZES_TRIED = np.logspace(-5, 3, 401)  # by `allocate`, as multiples of the size at which N equals D


class LossLaw(Law, Curve):
    """A subclass supplies `formula` and the methods of `Curve`. The rest has defaults."""

    formula: str

    @classmethod
    def fit(cls, frame: pd.DataFrame, settings: Settings) -> Estimate:
        law, runs = cls.prepare(frame, settings)
        with np.errstate(all="ignore"):
            return law._estimate(runs, settings)

    @classmethod
    def prepare(cls, frame: pd.DataFrame, settings: Settings) -> tuple[Self, Runs]:
        """Return the law, ready to be fitted, and the runs that stand for each point of the table."""
        law, runs = cls.read(frame, settings)
        points.keep_winners(runs)
        points.keep_best(runs, law.point_columns(runs.rows))
        return law, runs

    @classmethod
    def read(cls, frame: pd.DataFrame, settings: Settings) -> tuple[Self, Runs]:
        """Make the law, and read the columns that it needs."""
        law = cls(settings.law)
        return law, read_runs(frame, settings.columns, needed=law.inputs)

    def point_columns(self, rows: pd.DataFrame) -> list[str]:
        """List the columns in which rows must agree to be tries at the same point."""
        return list(self.inputs)

    def own_details(self) -> Details:
        """Return what `restore` needs in order to rebuild this law."""
        return {}

    def bit_widths(self, runs: Runs) -> dict[str, float] | None:
        """Return the bits of each precision, if the law tells precisions apart."""
        return None

    def optimise(self, rows: pd.DataFrame, objective: Objective) -> Optimum:
        return optimise(self, rows, objective)

    def draw(self, optimum: Optimum, rows: pd.DataFrame, objective: Objective, count: int) -> Array:
        """Return many values of theta that the runs allow, for the parameters' intervals."""
        return uncertainty.bootstrap(optimum, rows, objective, count)

    def doubts(self, optimum: Optimum, estimate: Estimate, objective: Objective) -> Iterator[str]:
        """Warn of what the runs do not determine."""
        yield from checks.of_parameters(self, optimum, estimate.draws, lowest_loss=estimate.rows.loss.min())
        yield from checks.of_outliers(self, optimum, estimate.rows, objective, estimate.draws)

    def _estimate(self, runs: Runs, settings: Settings) -> Estimate:
        rows, objective = runs.rows, settings.objective
        optimum = self.optimise(rows, objective)
        model = optimum.model
        draw_count = min(settings.draws, max(_MIN_DRAWS, _MAX_CELLS // (len(rows) * len(model.names))))
        shares = uncertainty.DRIFT_SHARES if self.drift.share_of_backtests else (uncertainty.REPORTED_SHARE,)
        backtests = uncertainty.backtests(self, rows, objective, shares)
        residuals = np.log(model.values(optimum.best)[0] / rows.loss.to_numpy())
        nudged = nudged_params(optimum)
        estimate = runs.estimate(
            formula=self.formula,
            best=model.params(optimum.best),
            draws=model.params(self.draw(optimum, rows, objective, draw_count)),
            objective=optimum.totals[0],
            backtest=backtests[0].summary() if backtests else None,
            details={
                **self.own_details(),
                "objective": vars(objective),
                "noise": uncertainty.noise_width(residuals, len(model.names)),
                "drift": uncertainty.drift(backtests),
                "ranges": uncertainty.ranges(self, rows),
                "bits": self.bit_widths(runs),
                "nudged": {name: values.tolist() for name, values in nudged.items()},
                "scales": estimate_scales(self, nudged, rows),
            },
        )
        warnings = [
            *estimate.warnings,
            *checks.of_design(self.inputs, rows),
            *self.doubts(optimum, estimate, objective),
            *checks.of_backtests(backtests),
        ]
        return replace(estimate, warnings=list(dict.fromkeys(warnings)))

    def as_inputs(self, asked: pd.DataFrame) -> pd.DataFrame:
        """Turn questions into the rows that `loss` reads."""
        return questions.as_inputs(asked, self.inputs, self.name)

    def fitted(self, estimate: Estimate, rows: pd.DataFrame) -> Array:
        """Return each row's loss under the best parameters."""
        return self.loss(estimate.best, rows)[0]

    def predict(self, estimate: Estimate, asked: pd.DataFrame) -> pd.DataFrame:
        return asked.assign(**intervals.with_bounds(self, estimate, self.as_inputs(asked)))

    def allocate(self, estimate: Estimate, asked: pd.DataFrame) -> pd.DataFrame:
        if not {"N", "D"} <= set(self.inputs):
            raise SweepError(
                f"the law {self.name} has no separate N and D to share compute between; fit chinchilla or isoflop"
            )
        found = []
        for question in asked.to_dict("records"):
            sizes = np.sqrt(question["flops"] / 6) * _SIZES_TRIED
            candidates = self.as_inputs(pd.DataFrame({"n_params": sizes, **question}))
            best = self._best_sizes(estimate.best, candidates)[0]
            if not sizes[1] < best < sizes[-2]:
                raise SweepError("this fit has no best size at that budget: its loss keeps falling towards one extreme")
            found.append([best, *middle_95(self._best_sizes(estimate.draws, candidates))])
        size, low, high = np.array(found).T
        chosen = {"n_params": size, "tokens": asked.flops / (6 * size), **asked.drop(columns="flops")}
        predicted = self.predict(estimate, questions.tabulate(chosen))
        sized = asked.assign(n_params=size, n_params_low=low, n_params_high=high)
        return sized.join(predicted[[name for name in predicted if name not in sized]])

    def _best_sizes(self, params: Params, candidates: pd.DataFrame) -> Array:
        """Find the best candidate's N for each set of parameters, refined by a parabola through its neighbours."""
        sizes, losses = candidates.N.to_numpy(), self.loss(params, candidates)
        lowest = np.clip(np.argmin(np.nan_to_num(losses, nan=np.inf), axis=1), 1, len(sizes) - 2)
        left, middle, right = (losses[np.arange(len(losses)), lowest + offset] for offset in (-1, 0, 1))
        shift = np.clip((left - right) / (2 * np.maximum(left - 2 * middle + right, 1e-300)), -1, 1)
        return sizes[lowest] * (sizes[1] / sizes[0]) ** shift

    def panels(self, estimate: Estimate) -> list[Panel]:
        rows = estimate.rows
        residuals = Residuals(rows, self.fitted(estimate, rows), cast(float, estimate.details["noise"]))
        chosen = [*self.loss_panels(estimate), residuals]
        if points.were_tuned(estimate.left_out) and "lr" in rows and "N" in rows:
            tried = self.comparable(estimate.all_rows).dropna(subset="lr")
            point = [name for name in ("N", "D") if name in tried]
            tried = tried[tried.groupby(point).lr.transform("nunique") > 1]  # a lone rate is not the best of several
            if not tried.empty:
                chosen.append(LossByRate(tried))
        return chosen

    def loss_panels(self, estimate: Estimate) -> Iterator[Panel]:
        """Yield the panels that show the law with its runs. They come before the residuals."""
        rows, inputs = estimate.rows, set(self.inputs)
        if inputs == {"N", "D"} and rows.N.nunique() <= MAX_CURVES:
            yield LossBySize(rows)
        if inputs == {"C"}:
            yield LossByCompute(rows)
        elif inputs == {"N", "D"}:
            yield BestLossByCompute(rows, self.fitted(estimate, rows), groups=[])

    def comparable(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Select the rows that may share a panel whose curves are told apart only by N and D."""
        return rows
