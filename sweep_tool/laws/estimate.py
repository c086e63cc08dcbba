"""What fitting a law finds. A law answers questions from this alone, so a saved fit answers as a fresh one does."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypedDict

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sweep_tool.laws.options import Declaration

Array = NDArray[Any]
Rows: TypeAlias = pd.DataFrame | Mapping[str, Array]  # runs, with a column for each input of a law

# Many sets of parameters at once: each name has one value for each set. The efficiency of group 4 is "eff.4".
Params = dict[str, Array]


class Normal(NamedTuple):
    mean: float
    deviation: float


class BacktestErrors(TypedDict):
    n_runs: int  # held out
    mean_error: float  # as a share of the observed value
    max_error: float


class Drift(NamedTuple):
    """How much a law's error grows beyond its data, over and above what the error model foresees."""

    least: float  # a deviation in log loss after one decade, however well it fitted; its square grows with the decades
    share_of_backtests: float  # it grows by this share of what the back-tests missed by, if that is more
    of_variables: float  # the deviation that each decade beyond the range of another input adds
    of_thin_ladders: float = 0.0  # that after one decade beyond sizes or budgets that are too few to show curvature
    of_backtest: float = 0.0  # that of any run beyond the others, as a multiple of the back-test's mean error


class Minimum(TypedDict):
    """The lowest point of one IsoFLOP profile."""

    flops: float
    n_params: float
    tokens: float
    loss: float
    bracketed: bool  # whether a worse size was run on each side


class Details(TypedDict, total=False):
    """What else a law keeps in a saved fit. Each law sets the keys that it needs."""

    arms: dict[str, Any]  # of a classical law with precisions
    params: dict[str, Declaration]  # of a formula
    input_scales: dict[str, dict[str, Any]]  # of a formula's columns
    variables: list[dict[str, Any]]  # of the general law, each with its kind
    sizes: dict[str, float]  # those of N, D and C that the general law reads, each with its mean log
    cost: dict[str, Any]
    weight_bits: float  # the width of every run's weights, if the law does not tell precisions apart
    edge: dict[str, Any]  # of divergence, if the law chooses a learning rate
    rules: dict[str, str]  # that a recipe must obey, each with its `Rule.excess`
    outliers: list[str]  # the names of their rows
    rows_seen: int  # by the error model, at most
    drift_rates: list[float]  # a `Drift`
    objective: dict[str, str | float]  # its kind and delta
    noise: float | dict[str, float]  # the 95% half-width of a log residual; by output if the law has several
    drift: float | None  # the 95% half-width that each decade of extrapolation adds
    is_comparison: bool  # so the arms' losses go by their differences from the reference
    is_backtest_at_random: bool  # since all runs have one size
    minima: list[Minimum]
    nudged: dict[str, list[float]]  # with `scales`, the error model. A fit that release 0.1 saved has neither.
    scales: Mapping[str, object]
    tuning: dict[str, dict[str, Any]]  # for each group, a saved fit of its best learning rate and batch size
    speeds: list[dict[str, Any]]  # a `Speed` for each kind of GPU
    price: float | None  # of a GPU-hour
    flops_per_gpu_hour: dict[str, float]  # for each group, where there are no `speeds`


@dataclass(frozen=True, kw_only=True)
class Estimate:
    formula: str
    best: Params  # one set
    draws: Params  # one set for each draw of the bootstrap
    objective: float  # its value at `best`
    backtest: BacktestErrors | None
    warnings: list[str]
    rows: pd.DataFrame  # those fitted, with a column for each role
    all_rows: pd.DataFrame  # before the best of each point was chosen
    columns: dict[str, str]  # the table's name for N, D, the loss and so on, and under `group` that of the arms
    roles: dict[str, dict[str, Any]]
    left_out: dict[str, int]  # rows, by reason
    details: Details

    def value(self, name: str) -> float:
        """Return the best value of one parameter."""
        return float(self.best[name][0])


def middle_95(samples: Array) -> Array:
    """Return the lower and upper ends of the middle 95% of the samples."""
    return np.quantile(samples, [0.025, 0.975], axis=0)


def log_half_width(samples: Array) -> Array:
    """Return half the width of the middle 95% of the samples' logs."""
    with np.errstate(all="ignore"):
        low, high = np.nanquantile(np.log(samples), [0.025, 0.975], axis=0)
    return (high - low) / 2


def summarise_errors(log_errors: Iterable[float]) -> BacktestErrors:
    """Summarise the logs of predicted over observed values."""
    relative = np.abs(np.expm1(list(log_errors)))
    return {"n_runs": len(relative), "mean_error": float(relative.mean()), "max_error": float(relative.max())}
