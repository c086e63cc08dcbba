"""What the rest of the budget should buy, found by playing out the picks that it allows."""

from itertools import islice

from sweep_tool.errors import SweepError
from sweep_tool.laws.answers.loss import FittedLaw
from sweep_tool.laws.choosing.aim import Aim, rows_of
from sweep_tool.laws.choosing.picker import Picker
from sweep_tool.strategies.prediction import Prospect
from sweep_tool.sweepfile.strategy_schema import Target

_MAX_PICKS = 100  # to play out; later ones change the interval little


def foresee(picker: Picker, fitted: FittedLaw | None, aims: list[Aim], options: Target, to_confirm: float) -> Prospect:
    pool, before = picker.pool, len(picker.tried) - len(picker.lost)
    half_width = None
    if fitted is None or picker.awaits_a_group():
        list(picker.starters(max(pool.fewest_to_fit, options.parallel)))
        picker.observed, picker.under_way = picker.observed + picker.under_way, []
        fitted = pool.stand_in(picker.observed)
    try:
        half_width = _play_out(picker, fitted, aims, options.within) if fitted else None
    except SweepError:  # it cannot place a target, which a note says once there is a real fit
        fitted = None
    if fitted is None:
        list(picker.starters(pool.fewest_to_identify))
    chosen = [*picker.observed, *picker.under_way]
    warnings = []
    if fault := pool.fault_of(chosen):
        half_width = None
        warnings.append(_too_few(picker, len(chosen), fault))
    elif options.within and half_width and half_width > options.within:
        warnings.append(
            f"target.within is {options.within:.1%}, but these candidates and this budget should reach only about "
            f"{half_width:.1%}, so sweep will go on until no run is left that helps; ask for less, or add larger runs"
        )
    return Prospect(
        points=max(before, len(chosen)),
        flops=picker.taken,
        flops_to_confirm=to_confirm,
        half_width=half_width,
        warnings=warnings,
    )


def _play_out(picker: Picker, fitted: FittedLaw, aims: list[Aim], within: float | None) -> float:
    gains = picker.gains(fitted, rows_of(aims, fitted))
    picks = islice(picker.by_gain(gains), _MAX_PICKS)
    while not picker.is_within(within, gains.half_width):
        if next(picks, None) is None:
            break
    return gains.half_width()


def _too_few(picker: Picker, count: int, fault: str) -> str:
    if fault_of_all := picker.pool.fault_of(list(range(len(picker.flops)))):
        return f"the candidates cannot identify the law: {fault_of_all}; add sizes and token budgets"
    return (
        f"the budget is too small to identify the law: it buys {count} of the points, and {fault}; "
        "raise the budget, or add cheaper candidates"
    )
