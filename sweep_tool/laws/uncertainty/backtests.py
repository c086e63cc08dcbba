"""Back-tests: the law is fitted without the largest runs, and predicts them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.estimate import Array, BacktestErrors, summarise_errors
from sweep_tool.laws.method import Method
from sweep_tool.laws.model.law import Law
from sweep_tool.laws.solver.draws import run_numbers
from sweep_tool.laws.solver.optimum import optimise
from sweep_tool.laws.uncertainty import distance

REPORTED_SHARE = 0.1  # of the runs, held out by the back-test that a fit reports
DRIFT_SHARES = (REPORTED_SHARE, 0.2, 0.3, 0.4, 0.5)  # by those that measure the drift
_SAME_SIZE = 0.02  # in decades


@dataclass(frozen=True)
class Backtest:
    errors: Array  # the log of predicted over observed, for each row held out
    distances: Array  # of each from the rows that were fitted, in decades
    is_of_largest: bool

    def summary(self) -> BacktestErrors:
        return summarise_errors(self.errors)


def backtests(law: Law, rows: pd.DataFrame, method: Method, shares: tuple[float, ...]) -> list[Backtest]:
    """Test with each share that leaves enough to fit. If all runs have one size, hold out some at random instead."""
    sizes = np.log10(rows.C.to_numpy()) if "C" in rows else distance.log_scale(law, rows)
    is_of_largest = bool(np.ptp(sizes) > _SAME_SIZE)
    if not is_of_largest:
        sizes, shares = np.random.default_rng(0).random(len(rows)), shares[:1]
    sizes = pd.Series(sizes).groupby(run_numbers(law, rows)).transform("max").to_numpy()  # a run is held out whole
    found = []
    for cut in dict.fromkeys(np.quantile(sizes, [1 - share for share in shares], method="higher")):
        small, large = rows[sizes < cut - 1e-9], rows[sizes >= cut - 1e-9]
        for each in law.inputs:
            if (labels := each.labels(large)) is not None:
                large = large[np.isin(labels, small[each.key])]
        if large.empty or small.empty or (law.arms and law.arms.reference not in set(small[law.arms.key])):
            continue
        try:
            optimum = optimise(law, small, method)
        except SweepError:  # too little is left, and a larger share would leave less
            break
        with np.errstate(all="ignore"):
            errors = np.log(law.loss(optimum.params, large)[0] / large.loss.to_numpy())
        if np.isfinite(errors).all():
            found.append(Backtest(errors, distance.in_size(law, large, small), is_of_largest))
    return found


def drift(tests: list[Backtest]) -> float | None:
    """Return the 95% half-width, in log loss, that each decade of extrapolation added in the back-tests."""
    if not tests or not tests[0].is_of_largest:
        return None
    errors = np.concatenate([test.errors for test in tests])
    distances = np.concatenate([test.distances for test in tests])
    return float(1.96 * np.sqrt((errors**2).sum() / (np.maximum(distances, 0.1) ** 2).sum()))
