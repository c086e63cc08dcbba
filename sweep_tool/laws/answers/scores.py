"""What a fit says of benchmark scores, and the columns that they add to its answers."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.answers.answers import Answers
from sweep_tool.laws.estimate import Array
from sweep_tool.laws.model.link import Link
from sweep_tool.laws.table.scores import MEAN, Range

SCORE = "score"
_ENDS = ("", "_low", "_high")


class Route(TypedDict):
    """One way from a run to its score."""

    link: dict[str, Any]
    law: dict[str, Any] | None  # a saved fit of the task's own loss; None for the loss of the whole run


class Observed(TypedDict):
    loss: list[float]
    flops: list[float | None]
    score: list[float]


class TaskSummary(TypedDict):
    """Scores are in the table's unit. The fields that start with an underscore are private."""

    task: str
    is_predictable: bool
    through: str  # the loss from which it is predicted
    floor: float  # near what guessing scores
    best: float  # at the lowest loss that was fitted
    noise: float  # the deviation of one run's score
    n_runs: int
    _unit: float  # with `_zero`, its `Range`
    _zero: float
    _routes: list[Route]  # the best first. The last is through the loss of the whole run.
    _observed: Observed


Restore = Callable[[dict[str, Any]], Answers]


def range_of(task: TaskSummary) -> Range:
    return Range(task["_zero"], task["_unit"])


def with_scores(answer: pd.DataFrame, tasks: Sequence[TaskSummary], restore: Restore) -> pd.DataFrame:
    """Add `score` with its bounds. With several tasks that is their mean, and each also has `score.TASK`.

    A task that is unpredictable has NaN, between bounds that run from its present level to a full score.
    """
    if not tasks or not {"loss", "low", "high"} <= set(answer):
        return answer
    *singles, last = tasks
    found = [_predicted(task, answer, restore) for task in tasks]
    if singles and all(task["is_predictable"] for task in singles):  # so that the mean is that of the rows
        values = [range_of(task).values(each) for task, each in zip(singles, found, strict=False)]
        is_bounded = all(range_of(task).is_bounded for task in singles)
        found[-1] = np.mean(found[:-1], axis=0) if is_bounded else range_of(last).fractions(np.mean(values, axis=0))
    names = [*(f"{SCORE}.{task['task']}" for task in singles), SCORE]
    columns = {
        name + end: range_of(task).values(values)
        for name, task, bounded in zip(names, [*singles, last], found, strict=True)
        for end, values in zip(_ENDS, bounded, strict=True)
    }
    return pd.concat([answer, pd.DataFrame(columns, answer.index)], axis=1)


def _predicted(task: TaskSummary, answer: pd.DataFrame, restore: Restore) -> Array:
    *own_routes, usual = task["_routes"]
    link, losses = Link(**usual["link"]), answer
    for route in own_routes:
        with suppress(SweepError):  # such as a precision at which the task was never scored
            assert route["law"]
            link, losses = Link(**route["link"]), _losses_of(restore(route["law"]), answer)
    score, low, high = link.with_bounds(*(losses[name].to_numpy(float) for name in ("loss", "low", "high")))
    if task["is_predictable"]:
        return np.array([score, low, high])
    return np.array([np.full(len(score), np.nan), np.minimum(low, link.worst), np.ones(len(score))])


def _losses_of(law: Answers, answer: pd.DataFrame) -> pd.DataFrame:
    sizes = [name for name in ("n_params", "tokens", "flops") if name in answer and answer[name].notna().all()]
    return law.predict(answer[[*sizes[:2], *(name for name in dict.fromkeys(law.names()) if name in answer)]])


class Score(NamedTuple):
    task: str
    value: float | None  # None if it is unpredictable
    low: float
    high: float

    def __str__(self) -> str:
        if self.value is None:
            return "unpredictable: the runs are still near chance"
        return f"{self.value:.3g} (95%: {self.low:.3g} to {self.high:.3g})"


def is_score_column(name: str) -> bool:
    return name in (SCORE + end for end in _ENDS) or name.startswith(f"{SCORE}.")


def scores_in(row: Mapping[str, Any], tasks: Sequence[TaskSummary]) -> list[Score]:
    """Read the scores back from a row of an answer."""
    if not tasks or SCORE not in row:
        return []
    columns = [*(f"{SCORE}.{task['task']}" for task in tasks[:-1]), SCORE]
    return [
        Score(task["task"], None if pd.isna(row[name]) else row[name], row[f"{name}_low"], row[f"{name}_high"])
        for task, name in zip(tasks, columns, strict=True)
    ]


def describe(tasks: Sequence[TaskSummary]) -> list[str]:
    """Return a line for each task, for a fit's summary."""
    width = max(len(task["task"]) for task in tasks)
    lines = []
    for task in tasks:
        text = f"{task['best']:.3g} ± {task['noise']:.2g} at the best run, "
        if not task["is_predictable"]:
            text += "which is near chance: unpredictable"
        elif task["task"] == MEAN and len(tasks) > 1:
            text += f"over {len(tasks) - 1} tasks"
        else:
            text += f"predicted through {task['through']}"
        lines.append(f"  {task['task']:{width}}  {text}")
    return lines
