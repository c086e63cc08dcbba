"""Forecasts of the targets, and how they came about: from the first few points, then from a few more, and so on."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

import numpy as np

from sweep_tool.errors import SweepError
from sweep_tool.laws.answers.loss import FittedLaw
from sweep_tool.laws.choosing.aim import Aim, rows_of
from sweep_tool.strategies.prediction import Forecast, Stage
from sweep_tool.strategies.strategy import Member
from sweep_tool.strategies.target.goals import Goal
from sweep_tool.strategies.target.progress import Progress

_MAX_FITS = 16


def forecasts_of(goals: list[Goal], fitted: FittedLaw) -> list[Forecast]:
    """Predict each goal, without its recipe. Raise SweepError if the fit cannot place one."""
    rows = rows_of([goal.aim for goal in goals], fitted)
    predicted = rows.assign(**fitted.intervals.with_bounds(rows)).to_dict("records")
    return [
        Forecast(
            name=goal.name,
            n_params=row.get("N"),
            tokens=row.get("D"),
            group=row.get("group"),
            predicted=row["loss"],
            low=row["low"],
            high=row["high"],
        )
        for goal, row in zip(goals, predicted, strict=True)
    ]


def recipe_of(aim: Aim, fitted: FittedLaw) -> dict[str, Any]:
    """Return what the law chooses for an aim, as `allocate` does, but without the loss."""
    if not aim.is_open(fitted.law):
        return {}
    row = fitted.recipe(aim.question, aim.limits)
    chosen = [name for name in row if f"{name}_low" in row]
    recipe = {name + end: row[name + end] for name in chosen for end in ("", "_low", "_high")}
    return recipe | {"notes": row.get("notes", "")}


def stages(goals: list[Goal], progress: Progress) -> list[Stage]:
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
