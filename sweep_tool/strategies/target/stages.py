"""Forecasts of the targets, and how they came about: from the first few points, then from a few more, and so on."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.answers.loss import FittedLaw
from sweep_tool.laws.answers.scores import TaskSummary, scores_in
from sweep_tool.laws.choosing.goal import Goal, rows_of
from sweep_tool.laws.choosing.pool import Pool
from sweep_tool.laws.result import add_scores
from sweep_tool.strategies.prediction import Forecast, Stage
from sweep_tool.strategies.strategy import Member
from sweep_tool.strategies.target.progress import TargetProgress

_MAX_FITS = 16


def forecasts_of(goals: list[Goal], fitted: FittedLaw) -> list[Forecast]:
    """Predict each goal, without its recipe. Raise SweepError if the fit cannot place one."""
    rows = rows_of(goals, fitted)
    predicted = rows.assign(**fitted.intervals.with_bounds(rows)).to_dict("records")
    return [
        Forecast(
            name=goal.name,
            n_params=row.get("N"),
            tokens=row.get("D"),
            group=row[fitted.arms.key] if fitted.arms else None,
            predicted=row["loss"],
            low=row["low"],
            high=row["high"],
        )
        for goal, row in zip(goals, predicted, strict=True)
    ]


def recipe_of(goal: Goal, fitted: FittedLaw) -> dict[str, Any]:
    """Return what the law chooses for a goal, as `allocate` does, but without the loss."""
    if not goal.is_open(fitted.law):
        return {}
    row = fitted.recipe(goal.question, goal.limits)
    chosen = [name for name in row if f"{name}_low" in row]
    recipe = {name + end: row[name + end] for name in chosen for end in ("", "_low", "_high")}
    return recipe | {"notes": row.get("notes", "")}


def with_scores(forecast: Forecast, goal: Goal | None, pool: Pool, tasks: list[TaskSummary]) -> Forecast:
    given = goal.given if goal else {}
    run = {name: given[key] for each in pool.law.other_inputs for name, key in each.keys.items() if key in given}
    run |= forecast.recipe | {"n_params": forecast.n_params, "tokens": forecast.tokens}
    run |= {"loss": forecast.predicted, "low": forecast.low, "high": forecast.high}
    (row,) = add_scores(pd.DataFrame([run]), tasks).to_dict("records")
    return replace(forecast, scores=[score._asdict() for score in scores_in(row, tasks)])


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
        if count in refits and isinstance(fitted := candidates.fit(so_far, progress.history), FittedLaw):
            with suppress(SweepError):
                forecasts = forecasts_of(goals, fitted)
        found.append(Stage(run_id=members[number][0].run.id, forecasts=forecasts))
    return found
