"""Fitting benchmark scores: a link for each task, on top of the law of a loss."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError, first_few
from sweep_tool.laws.answers.scores import Observed, Route, TaskSummary
from sweep_tool.laws.model.link import FEWEST_RUNS, Link, direct_link, fit_link
from sweep_tool.laws.options import FEW_DRAWS, Options
from sweep_tool.laws.result import Fit
from sweep_tool.laws.specifying import specify
from sweep_tool.laws.table.reading import read_runs
from sweep_tool.laws.table.scores import FROM_SCORE, Scored, ScoredTask, as_loss

FitLoss = Callable[[pd.DataFrame, Options], Fit]

_OWN_LOSS = "its own loss"
_FALLING = 0.7  # a rank correlation of the score with the loss


def summaries(scored: Scored, fit_loss: FitLoss) -> tuple[list[TaskSummary], list[str]]:
    """Return each task's summary, and warnings."""
    rows = read_runs(scored.runs, specify(scored.runs, scored.options), needed=[]).rows
    found, warnings = [], []
    for task in scored.tasks:
        scores = task.scores.reindex(rows.index).dropna()
        if len(scores) < FEWEST_RUNS:
            raise SweepError(f"score: {task.name} needs {FEWEST_RUNS} finished runs or more, and has {len(scores)}")
        if scores.nunique() > 1 and scores.rank().corr(rows.loss[scores.index].rank()) > _FALLING:
            warnings.append(f"{task.name} falls as the runs get better, but a score is taken to be better if higher")
        found.append(_summary(task, rows.loc[scores.index].assign(score=scores), scored, fit_loss))
    if flat := [each["task"] for each in found if not each["is_predictable"]]:
        warnings.append(f"unpredictable, since the runs are still near chance: {first_few(flat, limit=8)}")
    if scored.options.loss == FROM_SCORE:
        warnings.append(f"there is no loss, so the law describes {FROM_SCORE}; a loss predicts a score far better")
    return found, warnings


def _summary(task: ScoredTask, rows: pd.DataFrame, scored: Scored, fit_loss: FitLoss) -> TaskSummary:
    is_direct = scored.options.loss == FROM_SCORE
    own_loss = as_loss(task.scores) if is_direct else task.own_loss
    routes = [Route(link=asdict(_link(task, rows.loss, rows.score)), law=None)]
    through = scored.options.loss or "the loss"
    if own_loss is not None:
        options = replace(scored.options, loss=_OWN_LOSS, draws=FEW_DRAWS)
        with suppress(SweepError):  # too few runs have one
            law = fit_loss(scored.runs.assign(**{_OWN_LOSS: own_loss}), options)
            own = rows.assign(loss=own_loss).dropna(subset="loss")
            if is_direct:
                link = direct_link(own.score.to_numpy(), noise=law._details["scales"]["noise"])
            else:
                link, through = _link(task, own.loss, own.score), _OWN_LOSS
            routes.insert(0, Route(link=asdict(link), law=vars(law)))
    link = Link(**routes[0]["link"])
    flops = rows.C.tolist() if "C" in rows else [None] * len(rows)
    return TaskSummary(
        task=task.name,
        is_predictable=not link.is_near_chance,
        through=through,
        floor=task.range.values(link.floor),
        best=task.range.values(link.best),
        noise=link.noise * task.range.unit,
        n_runs=len(rows),
        _unit=task.range.unit,
        _zero=task.range.zero,
        _routes=routes,
        _observed=Observed(loss=rows.loss.tolist(), flops=flops, score=task.range.values(rows.score).tolist()),
    )


def _link(task: ScoredTask, loss: pd.Series, score: pd.Series) -> Link:
    # The runs share one test set, so their scores differ by less than its standard error.
    return fit_link(np.asarray(loss, float), np.asarray(score, float), task.chance, task.standard_error / 2)
