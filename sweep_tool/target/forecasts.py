"""Forecasts of the targets: how they came about, and what the rest of the budget should make of them."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from sweep_tool.choose.prediction import BudgetForecast, Forecast, Stage
from sweep_tool.choose.strategy import Member
from sweep_tool.errors import SweepError
from sweep_tool.laws.answers.loss import FittedLaw
from sweep_tool.laws.answers.scores import TaskSummary, scores_in
from sweep_tool.laws.answers.wording import FINDINGS, is_time
from sweep_tool.laws.result import add_scores
from sweep_tool.spec.schema.sections import Target
from sweep_tool.target.picker import Picker
from sweep_tool.target.pool import Goal, Pool, rows_of
from sweep_tool.target.progress import TargetProgress

# Forecasts of the targets, and how they came about: from the first few points, then from a few more, and so on.

_MAX_FITS = 16


def forecasts_of(goals: list[Goal], fitted: FittedLaw) -> list[Forecast]:
    """Predict each goal, without its recipe. Raise SweepError if the fit cannot place one."""
    rows = rows_of(goals, fitted)
    predicted = rows.assign(**fitted.outlook(rows)).to_dict("records")
    return [
        Forecast(
            name=goal.name,
            n_params=row.get("N") if "N" in fitted.known_sizes or "N" not in fitted.law.sizes else None,
            tokens=row.get("D"),
            group=row[fitted.arms.key] if fitted.arms else None,
            predicted=row["loss"],
            low=row["low"],
            high=row["high"],
            risk=row.get("risk"),
            time={name: each.item() for name, each in fitted.times(rows.iloc[[place]], goal.limits.setup).items()},
        )
        for place, (goal, row) in enumerate(zip(goals, predicted, strict=True))
    ]


def recipe_of(goal: Goal, fitted: FittedLaw) -> dict[str, Any]:
    """Return what the law chooses for a goal, as `allocate` does, but without the loss."""
    if not goal.is_open(fitted.law):
        return {}
    row = fitted.recipe(goal.question_for(fitted.law), goal.limits)
    chosen = [name for name in row if f"{name}_low" in row and not is_time(name)]
    recipe = {name + end: row[name + end] for name in chosen for end in ("", "_low", "_high")}
    verdicts = {name: row[name] for name in ("regret", "risk", *FINDINGS) if name in row}
    return recipe | verdicts | {"notes": row.get("notes", "")}


def with_scores(forecast: Forecast, goal: Goal | None, pool: Pool, tasks: list[TaskSummary]) -> Forecast:
    given = goal.given if goal else {}
    run = {name: given[key] for each in pool.law.other_inputs for name, key in each.keys.items() if key in given}
    run |= forecast.recipe | {"n_params": forecast.n_params, "tokens": forecast.tokens}
    of_loss = vars(forecast) | forecast.of_loss
    run |= {"loss": of_loss["predicted"], "low": of_loss["low"], "high": of_loss["high"]}
    (row,) = add_scores(pd.DataFrame([run]), tasks).to_dict("records")
    return replace(forecast, scores=[score._asdict() for score in scores_in(row, tasks)])


def in_units_of(metric: str, forecast: Forecast) -> Forecast:
    """Give a forecast in the metric that is to be maximised, if its score can be predicted."""
    score = next((each for each in forecast.scores if each["task"] == metric and each["value"] is not None), None)
    if forecast.of_loss:
        return forecast
    if score is None:
        return replace(forecast, metric=f"the loss behind {metric}")
    of_loss = {name: getattr(forecast, name) for name in ("predicted", "low", "high", "observed")}
    return replace(
        forecast, metric=metric, predicted=score["value"], low=score["low"], high=score["high"], of_loss=of_loss
    )


def stages(goals: list[Goal], progress: TargetProgress) -> list[Stage]:
    """List the points that have a result: first any that had one without being chosen, then the picks in order."""
    candidates = progress.candidates
    members: dict[int, list[Member]] = defaultdict(list)
    for cell, member in progress.results().items():
        members[candidates.number_of_cell[cell]].append(member)
    order = [number for number in members if number not in progress.picks]
    order += [number for number in progress.picks if number in members]
    fewest = 1 if candidates.known.names else candidates.pool.fewest_to_fit
    refits = set(np.linspace(fewest, max(fewest, len(order)), _MAX_FITS).round())
    found, so_far = [], []
    for count, number in enumerate(order, 1):
        so_far += members[number]
        forecasts = []
        diverged = progress.diverged(
            unseen=progress.picks[progress.picks.index(number) :]
            if number in progress.picks and count < len(order)
            else ()
        )
        if count in refits and isinstance(fitted := candidates.fit([*so_far, *diverged], progress.history), FittedLaw):
            with suppress(SweepError):
                forecasts = forecasts_of(goals, fitted)
        found.append(Stage(run_id=members[number][0].run.id, forecasts=forecasts))
    return found


# What the rest of the budget should buy, found by playing out the picks that it allows.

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
