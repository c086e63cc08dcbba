"""What the rest of the budget should buy, found by playing out the picks that it allows."""

from itertools import islice

from sweep_tool.errors import SweepError
from sweep_tool.laws.answers.loss import FittedLaw
from sweep_tool.laws.choosing.picker import Picker
from sweep_tool.strategies.prediction import BudgetForecast
from sweep_tool.sweepfile.schema.strategies import Target

_MAX_PICKS = 150  # to play out; later ones change the interval little


def foresee(
    picker: Picker, fitted: FittedLaw | None, options: Target, *, to_confirm: float, spent_on_others: str | None
) -> BudgetForecast:
    """`spent_on_others` says what runs that are no longer candidates took of the budget, if there are any."""
    pool, before = picker.pool, len(picker.tried) - len(picker.lost)
    has_known_runs, half_width = bool(options.known) and fitted is not None, None
    if fitted is None or (picker.awaits_a_level() and not has_known_runs):
        list(picker.starters(max(pool.fewest_to_fit, options.parallel)))
        while not (fitted := pool.stand_in(picker.observed + picker.under_way)) and pool.law.has_choices:
            if len(picker.tried) > 3 * pool.fewest_to_fit or not list(picker.starters(len(picker.tried) + 1)):
                break
        picker.observed, picker.under_way = picker.observed + picker.under_way, []
    try:
        half_width = _play_out(picker, fitted, options.within) if fitted else None
    except SweepError:  # it cannot place a target, which a note says once there is a real fit
        fitted = None
    if fitted is None:
        list(picker.starters(pool.fewest_to_identify))
    chosen = [*picker.observed, *picker.under_way]
    warnings = []
    if not has_known_runs and (fault := pool.fault_of(chosen)):
        half_width = None
        warnings.append(_too_few(picker, len(chosen), fault, spent_on_others))
    elif options.within and half_width and half_width > options.within:
        warnings.append(
            f"target.within is {options.within:.1%}, but these candidates and this budget should reach only about "
            f"{half_width:.1%}, so sweep will go on until no run is left that helps; ask for less, or add larger runs"
        )
    return BudgetForecast(
        points=max(before, len(chosen)),
        flops=picker.taken,
        flops_to_confirm=to_confirm,
        half_width=half_width,
        warnings=warnings,
    )


def _play_out(picker: Picker, fitted: FittedLaw, within: float | None) -> float:
    by_gain = picker.by_gain(fitted)
    picks = islice(by_gain, _MAX_PICKS)
    while not picker.is_within(within, by_gain.gains.half_width):
        if next(picks, None) is None:
            break
    return by_gain.gains.half_width()


def _too_few(picker: Picker, count: int, fault: str, spent_on_others: str | None) -> str:
    if fault_of_all := picker.pool.fault_of(list(range(len(picker.flops)))):
        return f"the candidates cannot identify the law: {fault_of_all}; add sizes and token budgets"
    if spent_on_others:
        return (
            f"the budget is spent: {spent_on_others}. What is left buys {count} of the points, and {fault}; "
            "raise the budget, or start afresh under another name, as in name=second"
        )
    return (
        f"the budget is too small to identify the law: it buys {count} of the points, and {fault}; "
        "raise the budget, or add cheaper candidates"
    )
