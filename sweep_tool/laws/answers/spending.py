"""Budgets that are not in FLOPs: GPU-hours, and a loss to reach."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.answers.answers import Limits
from sweep_tool.laws.answers.recipes import Option
from sweep_tool.laws.model.law import Law
from sweep_tool.laws.model.timing import NO_TIMES

Search = Callable[[Mapping[str, Any], Limits], list[Option]]

_DECADES = 12  # above the runs' compute, within which a loss must be reached


def best_for_budget(
    search: Search, law: Law, tried: pd.DataFrame, given: Mapping[str, Any], limits: Limits
) -> list[Option]:
    """`search` needs FLOPs. Under a limit on GPU-hours they only say where to look, and each run gets its own."""
    if "C" in given or {"N", "D"} <= given.keys():
        raise SweepError("the run's FLOPs are fixed already, so leave out its hours or its loss")
    if limits.gpu_hours and not law.timing.has_gpus:
        raise SweepError(NO_TIMES)
    if not {"N", "D"} <= set(law.sizes):
        raise SweepError("the law has no separate size and tokens, so give the budget in FLOPs")
    largest = tried.loc[[(tried.N * tried.D).idxmax()]]
    speed = 1 / law.timing.hours_per_flop(largest, limits.setup).item() if law.timing.has_gpus else None

    def within(log_flops: float) -> list[Option]:
        flops = float(np.exp(log_flops))
        return search({**given, "C": flops}, replace(limits, loss=None, gpu_hours=flops / speed if speed else None))

    if limits.gpu_hours and speed:
        return within(np.log(limits.gpu_hours * speed))
    assert limits.loss
    return within(_cheapest(lambda log: within(log)[0].run["loss"], limits.loss, np.log(largest.C.item())))


def _cheapest(loss_at: Callable[[float], float], wanted: float, start: float) -> float:
    """Return the log of the budget at which the best loss is the wanted one."""
    from scipy.optimize import brentq

    sign, step = np.sign(loss_at(start) - wanted), np.log(100)
    for end in start + (sign or 1) * step * np.arange(1, _DECADES / 2 + 1):
        if np.sign((reached := loss_at(end)) - wanted) != sign:
            return float(brentq(lambda log: loss_at(log) - wanted, end - (sign or 1) * step, end, xtol=1e-3))
    advice = "a higher" if sign > 0 else "a lower"
    raise SweepError(
        f"the loss is {reached:.4g} even at {np.exp(end):.1g} FLOPs, so ask for {advice} one than {wanted:g}"
    )
