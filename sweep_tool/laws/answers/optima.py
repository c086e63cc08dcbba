"""The two laws through best values, which predict no loss: `isoflop` and `hyperparameters`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError, first_few
from sweep_tool.laws.answers.answers import Answers, Limits, as_sizes
from sweep_tool.laws.answers.panels import BestForBudget, LossByRate, Panel, Profile, Profiles, Series, TunedSetting
from sweep_tool.laws.catalogue import MOVE_TOGETHER
from sweep_tool.laws.estimate import (
    Array,
    BacktestErrors,
    Estimate,
    Minimum,
    Params,
    log_half_width,
    middle_95,
    summarise_errors,
)
from sweep_tool.laws.options import LawSpec
from sweep_tool.laws.table.points import average_seeds, keep_best, merge_close, warn_of_edges
from sweep_tool.laws.table.reading import read_runs
from sweep_tool.laws.table.runs import Runs
from sweep_tool.laws.table.variables import add_variables

# Power laws through optima: straight lines in logs, with a bootstrap and a back-test.


@dataclass(frozen=True, kw_only=True)
class Line:
    best: Params
    draws: Params
    objective: float  # half the sum of squared log residuals
    noise: float  # the 95% half-width of a log residual
    backtest: BacktestErrors | None


def fit_line(
    output: Array, coefficient: str, inputs: Mapping[str, Array], *, points: Array, sizes: Array, draws: int
) -> Line:
    """Fit `output` as a coefficient times a power of each input. `inputs` is keyed by the names of the exponents.

    `points` numbers each row's point, from 0. The rows of a point are resampled together. The back-test holds out
    the points that are largest by `sizes`.
    """
    from scipy.special import stdtrit

    design = np.column_stack([np.ones(len(output)), *map(np.log, inputs.values())])
    target = np.log(output)
    best, *_ = np.linalg.lstsq(design, target, rcond=None)
    residuals = design @ best - target
    count, generator = points.max() + 1, np.random.default_rng(0)
    spare = max(1, count - len(best))  # degrees of freedom
    deviation = np.sqrt(np.mean(residuals**2) * count / spare)
    if count >= 3 * len(best):
        resamples = generator.multinomial(count, [1 / count] * count, draws)
        solutions = (_least_squares(design, target, weights[points]) for weights in resamples)
        sampled = np.array([solution for solution in solutions if solution is not None] or [best])
    else:  # too few to resample: add noise of the residuals' size instead
        deviations = deviation * np.sqrt(spare / generator.chisquare(spare, draws))
        noise = deviations * generator.standard_normal((count, draws))
        shifts, *_ = np.linalg.lstsq(design, noise[points], rcond=None)
        sampled = best + shifts.T

    def named(solutions: Array) -> Params:
        log_coefficients, *exponents = solutions.T
        with np.errstate(over="ignore"):
            return {coefficient: np.exp(log_coefficients), **dict(zip(inputs, exponents, strict=True))}

    return Line(
        best=named(best[None]),
        draws=named(sampled),
        objective=float((residuals**2).sum() / 2),
        noise=float(stdtrit(spare, 0.975) * deviation),
        backtest=_backtest(design, target, points, sizes),
    )


def power_law(params: Params, coefficient: str, inputs: Mapping[str, Array]) -> Array:
    """Evaluate a fitted line, in the shape (sets, rows). `inputs` is keyed by the names of the exponents."""
    logs = sum(np.outer(params[exponent], np.log(values)) for exponent, values in inputs.items())
    return params[coefficient][:, None] * np.exp(logs)


def with_interval(
    estimate: Estimate, coefficient: str, inputs: Mapping[str, Array], *, noise: float, column: str
) -> dict[str, Array]:
    """Evaluate a fitted line, as a column and two more for the ends of its interval."""
    value = power_law(estimate.best, coefficient, inputs)[0]
    with np.errstate(all="ignore"):
        width = np.hypot(log_half_width(power_law(estimate.draws, coefficient, inputs)), noise)
        return {column: value, f"{column}_low": value * np.exp(-width), f"{column}_high": value * np.exp(width)}


def _backtest(design: Array, target: Array, points: Array, sizes: Array) -> BacktestErrors | None:
    held_out = sizes >= np.quantile(np.unique(sizes), 0.9, method="higher")
    solution = _least_squares(design, target, weights=np.where(held_out, 0.0, 1.0))
    if solution is None:
        return None
    errors = design @ solution - target
    return summarise_errors(errors[points == point].mean() for point in np.unique(points[held_out]))


def _least_squares(design: Array, target: Array, weights: Array) -> Array | None:
    """Solve a weighted least-squares problem, or return None if the rows do not determine the solution."""
    roots = np.sqrt(weights)
    solution, _, rank, _ = np.linalg.lstsq(design * roots[:, None], target * roots, rcond=1e-9)
    return solution if rank == design.shape[1] else None


# IsoFLOP profiles: the best model size for each compute budget, and how it grows (Hoffmann et al. 2022).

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


# How the best learning rate and batch size move with N and D (the method of Li et al. 2025).
#
# The parameters are named after their output: `lr_0` is a coefficient, and `lr_N` is the exponent of N.

NEAR_BEST = 0.0025  # runs this close to their point's best all count, which smooths over a coarse grid
_WIDE_EXPONENT = 1.5  # the width of an interval beyond which an exponent is not identified
_ANSWER_COLUMNS = {"lr": "lr", "batch": "batch_size"}  # for each output


class Hyperparameters(Answers):
    backtest_subject = "their lr"

    @classmethod
    def fit(cls, frame: pd.DataFrame, spec: LawSpec, draws: int) -> Estimate:
        runs = read_runs(frame, spec, needed=("N", "lr"))
        sizes = [name for name in ("N", "D") if name in runs.rows]
        point = [*sizes, *(column.key for column in add_variables(runs, spec.variables))]
        average_seeds(runs, point)
        warn_of_edges(runs, point)
        if not _is_swept(runs.rows, point, "lr"):
            raise SweepError(
                "no point was run with more than one learning rate, so there is no best one to fit; sweep it"
            )
        batch_is_swept = _is_swept(runs.rows, point, "batch")
        if batch_is_swept:
            runs.drop(runs.rows.batch.isna(), f"no {runs.columns['batch']}")
        _keep_near_best(runs, point)

        inputs_of = {"lr": _choose_inputs(runs, sizes)}
        if batch_is_swept:
            inputs_of["batch"] = inputs_of["lr"][-1:]  # D alone, or N if D is no input
        lines = {output: _fit_output(runs, sizes, output, inputs, draws) for output, inputs in inputs_of.items()}
        return runs.estimate(
            formula=", ".join(_formula(output, inputs) for output, inputs in inputs_of.items()),
            best={name: value for line in lines.values() for name, value in line.best.items()},
            draws={name: values for line in lines.values() for name, values in line.draws.items()},
            objective=lines["lr"].objective,
            backtest=lines["lr"].backtest,
            details={"noise": {output: line.noise for output, line in lines.items()}},
        )

    def predict(self, asked: pd.DataFrame) -> pd.DataFrame:
        estimate = self.estimate
        rows = as_sizes(asked, _fitted_inputs(estimate, "lr"), self.name)
        for output, noise in _noise_by_output(estimate).items():
            inputs = {f"{output}_{name}": rows[name].to_numpy() for name in _fitted_inputs(estimate, output)}
            answer = with_interval(estimate, f"{output}_0", inputs, noise=noise, column=_ANSWER_COLUMNS[output])
            asked = asked.assign(**answer)
        return asked

    def panels(self) -> list[Panel]:
        estimate = self.estimate
        return [LossByRate(estimate.all_rows), *(_panel(estimate, output) for output in _noise_by_output(estimate))]


def _is_swept(rows: pd.DataFrame, point: list[str], output: str) -> bool:
    return output in rows and rows.groupby(point)[output].nunique().max() > 1


def _keep_near_best(runs: Runs, point: list[str]) -> None:
    runs.drop(runs.rows.groupby(point).lr.transform("nunique") < 2, "the only learning rate tried at its point")
    lowest = runs.rows.groupby(point).loss.transform("min")
    runs.drop(runs.rows.loss > lowest * (1 + NEAR_BEST), "not near its point's best")


def _choose_inputs(runs: Runs, point: list[str]) -> list[str]:
    """Choose those of N and D whose exponents the rows can determine."""
    rows = runs.rows
    inputs = [name for name in point if rows[name].nunique() > 1]
    if inputs == ["N", "D"] and abs(np.corrcoef(np.log(rows.N), np.log(rows.D))[0, 1]) > MOVE_TOGETHER:
        inputs = ["N"]
        runs.warnings.append("N and D move together, so the exponent of N stands for both; vary D/N to tell them apart")
    needed, count = max(1, len(inputs)) + 2, rows.groupby(point).ngroups
    if count < needed:
        raise SweepError(f"the law needs {needed} points (N, D) with a tuned rate, and has {count}")
    for name in inputs:
        if rows[name].nunique() < 3:
            runs.warnings.append(f"there are only 2 distinct values of {name}; 3 or more are better")
    return inputs


def _fit_output(runs: Runs, point: list[str], output: str, inputs: list[str], draws: int) -> Line:
    """Fit the learning rate or the batch size, and warn of any exponent that is not identified."""
    rows = runs.rows
    by_exponent = {f"{output}_{name}": rows[name].to_numpy() for name in inputs}
    line = fit_line(
        rows[output].to_numpy(),
        f"{output}_0",
        by_exponent,
        points=rows.groupby(point).ngroup().to_numpy(),
        sizes=rows[point].prod(axis=1).to_numpy(),
        draws=draws,
    )
    for exponent in by_exponent:
        low, high = middle_95(line.draws[exponent])
        if high - low > _WIDE_EXPONENT:
            runs.warnings.append(f"{exponent} is not identified: values from {low:.3g} to {high:.3g} fit about as well")
    return line


def _formula(output: str, inputs: list[str]) -> str:
    powers = " * ".join(f"{name}^{output}_{name}" for name in inputs)
    return f"{output} = {output}_0 * {powers}"


def _fitted_inputs(estimate: Estimate, output: str) -> list[str]:
    return [name for name in ("N", "D") if f"{output}_{name}" in estimate.best]


def _noise_by_output(estimate: Estimate) -> dict[str, float]:
    return cast(dict[str, float], estimate.details["noise"])


def _panel(estimate: Estimate, output: str) -> Panel:
    """Show an output against its first input. If it has two, the runs are moved along the law to the middle D."""
    rows, inputs = estimate.rows, _fitted_inputs(estimate, output)
    against = inputs[0]
    middle = {name: float(np.exp(np.log(rows[name]).mean())) for name in ("N", "D") if name in rows}
    values, scaled_to_tokens = rows[output], None
    if inputs == ["N", "D"]:
        scaled_to_tokens = middle["D"]
        values = values * (scaled_to_tokens / rows.D) ** estimate.value(f"{output}_D")
    return TunedSetting(
        role=output,
        column=_ANSWER_COLUMNS[output],
        against=against,
        exponent=estimate.value(f"{output}_{against}"),
        runs=Series(rows[against].to_numpy(), values.to_numpy()),
        middle=middle,
        scaled_to_tokens=scaled_to_tokens,
    )
