"""How far to trust a fit: the bootstrap, back-tests, and the error of extrapolating."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.law import Bound, Law
from sweep_tool.laws.solver import Array, Objective, solve

HELD_OUT = (0.1, 0.2, 0.3, 0.4, 0.5)  # shares of the runs; the first is the back-test that a fit reports


@dataclass(frozen=True)
class Optimum:
    model: Bound
    theta: Array  # the optimum from each start, best first
    totals: Array

    @property
    def best(self) -> Array:
        return self.theta[:1]


def optimise(law: Law, rows: pd.DataFrame, objective: Objective) -> Optimum:
    model, loss = law.on(rows), rows.loss.to_numpy()
    points = len(rows.drop_duplicates(list(law.inputs)))
    if points <= len(model.names):
        raise SweepError(
            f"the law has {len(model.names)} parameters, so needs more distinct points than the {points} here; "
            "add runs, or choose a law with fewer (tied, power)"
        )
    for name in set(law.inputs) & {"N", "D", "C"}:
        if rows[name].nunique() < 2 and law.name != "formula":
            raise SweepError(
                f"every run has the same {name}, so its exponent cannot be fitted; vary it, or use the law power"
            )
    theta, totals = solve(model, objective, model.starts(loss, objective), loss)
    if not np.isfinite(totals.min()):
        raise SweepError("the law gives no positive, finite loss anywhere in its parameters' ranges; check both")
    order = np.argsort(totals)
    return Optimum(model, theta[order], totals[order])


def run_numbers(rows: pd.DataFrame) -> Array:
    """Equal for rows that are checkpoints of one run."""
    if "run" not in rows or (rows.run == "").any():
        return np.arange(len(rows))
    return rows.groupby([name for name in ("run", "N", "group") if name in rows], sort=False).ngroup().to_numpy()


def bootstrap(optimum: Optimum, rows: pd.DataFrame, objective: Objective, draws: int) -> Array:
    generator = np.random.default_rng(0)
    model, loss, runs = optimum.model, rows.loss.to_numpy(), run_numbers(rows)
    starts = np.repeat(optimum.best, draws, 0)
    spare = len(rows) - len(model.names)
    if len(rows) < 3 * len(model.names):
        # So few runs, resampled, would often not determine the law. Add noise like the residuals to the fit instead.
        fitted = model.values(optimum.best)
        noise = np.sqrt((np.log(fitted / loss) ** 2).sum() / generator.chisquare(spare, (draws, 1)))
        return solve(
            model, objective, starts, fitted * np.exp(noise * generator.standard_normal((draws, len(rows)))), 1.0, 1e-5
        )[0]
    counts = np.zeros((draws, runs.max() + 1))
    for members in pd.Series(runs).groupby(rows.group.to_numpy() if "group" in rows else np.zeros(len(rows))):
        own = members[1].unique()  # within each precision, so that none goes missing
        counts[:, own] = generator.multinomial(len(own), np.full(len(own), 1 / len(own)), draws)
    return solve(model, objective, starts, loss, counts[:, runs], 1e-5)[0]


def magnitudes(law: Law, rows: Any) -> dict[str, Array]:
    """The logs, to base 10, of the quantities along which a law is extrapolated."""
    found = {name: np.asarray(rows[name], float) for name in law.inputs if name != "group"}
    found = {name: np.log10(np.maximum(values, 1e-300)) for name, values in found.items()}
    sizes = [found[name] for name in ("C",) if name in found] or [found[name] for name in ("N", "D") if name in found]
    return found | {"size": np.sum(sizes or list(found.values())[:1], 0)}


def ranges(law: Law, rows: pd.DataFrame) -> dict[str, list[float]]:
    return {name: [float(logs.min()), float(logs.max())] for name, logs in magnitudes(law, rows).items()}


def distance(law: Law, known: dict[str, list[float]], rows: Any) -> Array:
    """Decades by which rows lie outside the fitted ones."""
    logs = magnitudes(law, rows)
    beyond = {
        name: np.maximum(0, np.maximum(low - logs[name], logs[name] - high)) for name, (low, high) in known.items()
    }
    return np.maximum(beyond.pop("size"), beyond.get("N", 0) + beyond.get("D", 0))


@dataclass(frozen=True)
class Backtest:
    rows: pd.DataFrame  # those held out
    errors: Array  # the log of predicted over observed
    distances: Array

    def summary(self) -> dict[str, Any]:
        relative = np.abs(np.expm1(self.errors))
        return {"n_runs": len(relative), "mean_error": float(relative.mean()), "max_error": float(relative.max())}


def backtests(
    law: Law, rows: pd.DataFrame, objective: Objective, shares: tuple[float, ...] = HELD_OUT
) -> list[Backtest]:
    """Fit without the largest runs and predict them, for each share that leaves enough to fit."""
    runs = run_numbers(rows)
    sizes = magnitudes(law, rows)["size"] if "C" not in rows else np.log10(rows.C.to_numpy())
    sizes = pd.Series(sizes).groupby(runs).transform("max").to_numpy()
    found = []
    for cut in dict.fromkeys(np.quantile(sizes, [1 - share for share in shares], method="higher")):
        small, large = rows[sizes < cut - 1e-9], rows[sizes >= cut - 1e-9]
        if "group" in rows:
            large = large[large.group.isin(small.group)]
        if large.empty or small.empty or getattr(law, "reference", None) not in (None, *small.get("group", ())):
            continue
        try:
            optimum = optimise(law, small, objective)
        except SweepError:
            break
        with np.errstate(all="ignore"):
            errors = np.log(law.predict(optimum.model.params(optimum.best), large)[0] / large.loss.to_numpy())
        if np.isfinite(errors).all():
            found.append(Backtest(large, errors, distance(law, ranges(law, small), large)))
    return found


def noise_width(residuals: Array, parameters: int) -> float:
    """The half-width, in log loss, that holds 95% of single runs about the curve."""
    from scipy.special import stdtrit

    spare = len(residuals) - parameters
    deviation = np.sqrt((residuals**2).sum() / spare)
    if spare >= 40:  # enough to read it off, which outliers do not distort
        return float(np.quantile(np.abs(residuals), 0.95) * np.sqrt(len(residuals) / spare))
    return float(stdtrit(spare, 0.975) * deviation)


def drift(tests: list[Backtest]) -> float | None:
    """The 95% half-width, in log loss, that each decade of extrapolation added in the back-tests."""
    if not tests:
        return None
    errors, distances = (np.concatenate([getattr(test, name) for test in tests]) for name in ("errors", "distances"))
    return float(1.96 * np.sqrt((errors**2).sum() / (np.maximum(distances, 0.1) ** 2).sum()))
