"""The law `outer` with weak priors, fitted mostly to the runs that are most like a large one. `auto` chooses it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws import intervals
from sweep_tool.laws.curve import CurveOnRows, Drift, Optimum, Rows
from sweep_tool.laws.error_model import stretch_of
from sweep_tool.laws.estimate import Estimate, Params
from sweep_tool.laws.loss_law import LossLaw
from sweep_tool.laws.needs import FEWEST_WITH_PRIOR
from sweep_tool.laws.priors import solve_with_prior
from sweep_tool.laws.solver import Array, Objective
from sweep_tool.laws.surface import Surface, loss_at

_WEIGHT_POWER = 12  # a run's weight is (lowest loss / its loss) to this power
_FIRST_NOISE = 0.007  # in log loss, at weight 1, until the residuals are known
_LEAST_NOISE = 0.004
_SHARE_OF_RESIDUALS = 0.7  # that counts as noise
_LARGEST_DRAWN_NOISE = 0.5  # in log loss; a run that is noisier than this has no say in any case
_MOSTLY = 0.5
_PROBE_FACTOR = 10  # how far beyond the runs the warning about the prior looks, in N or in D


class Regularised(LossLaw):
    formula = "E + (A / N^alpha + B / D^beta)^gamma"
    inputs: tuple[str, ...] = ("N", "D")
    default_delta = 0.006
    drift = Drift(least=0.008, share_of_backtests=0.0)  # its back-tests miss by no more than the error model expects

    def loss(self, params: Params, rows: Rows) -> Array:
        return loss_at(params, np.asarray(rows["N"], float), np.asarray(rows["D"], float))

    def on(self, rows: pd.DataFrame) -> CurveOnRows:
        return Surface(rows)

    def optimise(self, rows: pd.DataFrame, objective: Objective) -> Optimum:
        """Fit twice: the first fit's residuals say how much the runs should count against the prior."""
        points = len(rows.drop_duplicates(list(self.inputs)))
        if points < FEWEST_WITH_PRIOR:
            raise SweepError(f"the law needs {FEWEST_WITH_PRIOR} distinct points or more, and there are {points}")
        model, loss = self.on(rows), rows.loss.to_numpy()
        first = _solve(model, objective, model.starts(loss, objective), loss, _FIRST_NOISE / np.sqrt(_weights(rows)))
        return _solve(model, objective, first.best, loss, _deviations(first, rows))

    def draw(self, optimum: Optimum, rows: pd.DataFrame, objective: Objective, count: int) -> Array:
        """Fit again to runs and priors that are both moved at random. A resample would leave the prior's error out."""
        model, loss, generator = optimum.model, rows.loss.to_numpy(), np.random.default_rng(0)
        assert model.prior is not None
        deviations = _deviations(optimum, rows)
        residuals = np.abs(np.log(model.values(optimum.best)[0] / loss))
        if objective.kind == "huber":  # an outlier keeps the little weight that the fit gave it
            deviations = deviations * np.sqrt(np.maximum(1, residuals / objective.delta))
        noise = np.minimum(deviations, _LARGEST_DRAWN_NOISE) * generator.standard_normal((count, len(loss)))
        return solve_with_prior(
            model,
            model.prior,
            replace(objective, kind="log-squares"),
            np.repeat(optimum.best, count, axis=0),
            loss * np.exp(noise),
            deviations=deviations,
            shifts=generator.standard_normal((count, len(model.prior.means))),
            tolerance=1e-3,
        ).theta

    def doubts(self, optimum: Optimum, estimate: Estimate, objective: Objective) -> Iterator[str]:
        """Warn if the prior would decide a prediction for a model that is larger, or trained longer, than the runs."""
        rows = self.comparable(estimate.rows)
        largest = rows.loc[[(rows.N * rows.D).idxmax()]]
        probes = {
            "larger models": largest.assign(N=largest.N * _PROBE_FACTOR),
            "longer training": largest.assign(D=largest.D * _PROBE_FACTOR),
        }
        model = intervals.error_model(self, estimate)
        resting = [name for name, probe in probes.items() if model.prior_share(model.sites(probe))[0] > _MOSTLY]
        if resting:
            yield (
                f"predictions for {' and for '.join(resting)} rest more on the prior than on these runs; "
                "add runs that vary N and D separately, and over a wider range"
            )

    def predict(self, estimate: Estimate, asked: pd.DataFrame) -> pd.DataFrame:
        model = intervals.error_model(self, estimate)
        shares = model.prior_share(model.sites(self.as_inputs(asked)))
        return super().predict(estimate, asked).assign(prior_share=shares)


def _weights(rows: pd.DataFrame) -> Array:
    """Each group is weighed against its own lowest loss, or else a poor precision would have no say in its own law."""
    lowest = rows.groupby("group").loss.transform("min") if "group" in rows else rows.loss.min()
    return (lowest / rows.loss).to_numpy() ** (_WEIGHT_POWER / stretch_of(rows.loss.to_numpy()))


def _deviations(optimum: Optimum, rows: pd.DataFrame) -> Array:
    """Return the noise to assume in each run's log loss."""
    weights = _weights(rows)
    residuals = np.log(optimum.model.values(optimum.best)[0] / rows.loss.to_numpy())
    typical = np.sqrt(np.average(residuals**2, weights=weights))
    return np.hypot(_LEAST_NOISE, _SHARE_OF_RESIDUALS * typical) / np.sqrt(weights)


def _solve(model: CurveOnRows, objective: Objective, starts: Array, loss: Array, deviations: Array) -> Optimum:
    assert model.prior is not None
    if objective.kind == "squares":  # whose residuals are not relative
        deviations = deviations * loss
    return Optimum.best_first(
        model, solve_with_prior(model, model.prior, objective, starts, loss, deviations=deviations)
    )
