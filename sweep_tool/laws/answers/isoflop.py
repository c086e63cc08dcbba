"""IsoFLOP profiles: the best model size for each compute budget, and how it grows (Hoffmann et al. 2022)."""

from typing import cast

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError, first_few
from sweep_tool.laws.answers.answers import Answers, Limits
from sweep_tool.laws.answers.lines import fit_line, power_law, with_interval
from sweep_tool.laws.answers.panels import BestForBudget, Panel, Profile, Profiles, Series
from sweep_tool.laws.estimate import (
    Estimate,
    Minimum,
)
from sweep_tool.laws.options import LawSpec
from sweep_tool.laws.table.points import keep_best, merge_close
from sweep_tool.laws.table.reading import read_runs
from sweep_tool.laws.table.runs import Runs

SAME_BUDGET = 0.05  # budgets within this share of each other are one, since steps are whole numbers


class IsoFlop(Answers):
    backtest_subject = "N*"

    @classmethod
    def fit(cls, frame: pd.DataFrame, spec: LawSpec, draws: int) -> Estimate:
        runs = read_runs(frame, spec, needed=("N", "D", "C"))
        runs.rows = runs.rows.assign(C=merge_close(runs.rows.C, SAME_BUDGET))
        keep_best(runs, ["C", "N"])
        runs.all_rows = runs.rows
        minima = [_minimum(rows) for _, rows in runs.rows.groupby("C")]
        usable = _keep_bracketed(runs, minima)
        flops = usable.flops.to_numpy()
        points = np.arange(len(flops))
        size = fit_line(usable.n_params.to_numpy(), "N0", {"a": flops}, points=points, sizes=flops, draws=draws)
        tokens = fit_line(usable.tokens.to_numpy(), "D0", {"b": flops}, points=points, sizes=flops, draws=draws)
        return runs.estimate(
            formula="N* = N0 * C^a, D* = D0 * C^b",
            best=size.best | tokens.best,
            draws=size.draws | tokens.draws,
            objective=size.objective,
            backtest=size.backtest,
            details={"minima": minima, "noise": size.noise},
        )

    def allocate(self, asked: pd.DataFrame, limits: Limits) -> pd.DataFrame:
        if "flops" not in asked:
            raise SweepError("give a budget as either flops or gpu_hours")
        if limits != Limits() or {"n_params", "tokens"} & set(asked):
            raise SweepError(
                "the law isoflop knows only the best size for a budget; for other limits, fit the law auto"
            )
        flops, noise = asked.flops.to_numpy(), cast(float, self.estimate.details["noise"])
        sizes = with_interval(self.estimate, "N0", {"a": flops}, noise=noise, column="n_params")
        tokens = power_law(self.estimate.best, "D0", {"b": flops})[0]
        product = sizes["n_params"] * tokens  # at a fixed budget, the tokens are as uncertain as the size
        bounds = {"tokens_low": product / sizes["n_params_high"], "tokens_high": product / sizes["n_params_low"]}
        return asked.assign(**sizes, tokens=tokens, **bounds)

    def panels(self) -> list[Panel]:
        estimate = self.estimate
        rows, minima = estimate.all_rows, estimate.details["minima"]
        profiles = []
        for minimum in minima:
            losses = _loss_by_size(rows[minimum["flops"] == rows.C])
            profiles.append(Profile(runs=losses, curve=_interpolate(losses), minimum=minimum))
        usable = pd.DataFrame(minima).query("bracketed")

        def best_for_budget(role: str, column: str, exponent: str) -> Panel:
            found = Series(usable.flops.to_numpy(), usable[column].to_numpy())
            return BestForBudget(role=role, column=column, exponent=estimate.value(exponent), minima=found)

        return [Profiles(profiles), best_for_budget("N", "n_params", "a"), best_for_budget("D", "tokens", "b")]


def _loss_by_size(rows: pd.DataFrame) -> Series:
    means = rows.groupby("N").loss.mean()
    return Series(means.index.to_numpy(), means.to_numpy())


def _interpolate(losses: Series) -> Series:
    """Interpolate in logs by Akima's method, as in Porian et al. 2024. A parabola would be bent by the far ends."""
    from scipy.interpolate import Akima1DInterpolator

    if len(losses.x) < 3:
        return losses
    grid = np.linspace(np.log(losses.x[0]), np.log(losses.x[-1]), 2001)
    return Series(np.exp(grid), np.exp(Akima1DInterpolator(np.log(losses.x), np.log(losses.y))(grid)))


def _minimum(rows: pd.DataFrame) -> Minimum:
    """Find the lowest point of the profile of rows that share a budget."""
    losses = _loss_by_size(rows)
    curve = _interpolate(losses)
    lowest = int(np.argmin(curve.y))
    size = curve.x[lowest]
    tokens = np.exp(np.interp(np.log(size), np.log(losses.x), np.log(rows.groupby("N").D.mean())))
    return Minimum(
        flops=float(rows.C.iloc[0]),
        n_params=float(size),
        tokens=float(tokens),
        loss=float(curve.y[lowest]),
        bracketed=0 < lowest < len(curve.x) - 1,
    )


def _keep_bracketed(runs: Runs, minima: list[Minimum]) -> pd.DataFrame:
    """Leave out the budgets whose best size is on an edge, and return the minima of the others."""
    usable = [minimum for minimum in minima if minimum["bracketed"]]
    if len(usable) < 3:
        raise SweepError(
            f"a line through IsoFLOP minima needs 3 budgets whose best size has a worse one on both sides, "
            f"and {len(usable)} of {len(minima)} have; add budgets or sizes, or use the law chinchilla"
        )
    if open_ended := [minimum["flops"] for minimum in minima if not minimum["bracketed"]]:
        listed = first_few([f"{budget:.3g}" for budget in open_ended], limit=6)
        runs.warnings.append(
            f"the minimum is not bracketed at {listed} FLOPs, so is left out; add sizes beyond the best there"
        )
        runs.drop(runs.rows.C.isin(open_ended), "its budget's minimum is not bracketed")
    if len(usable) < 4:
        runs.warnings.append("there are only 3 compute budgets to draw a line through; 4 or more are better")
    return pd.DataFrame(usable)
