"""Panels of benchmark scores, against the loss and against compute."""

from contextlib import suppress

import numpy as np
from matplotlib.axes import Axes

from sweep_tool.errors import SweepError
from sweep_tool.laws.answers import panels
from sweep_tool.laws.answers.scores import TaskSummary, range_of, scores_in
from sweep_tool.laws.model.link import Link
from sweep_tool.laws.result import Fit
from sweep_tool.show.panels.marks import distinct_colours, log_axis

_BEYOND = 100  # times the largest run's compute
_LOWER = 0.8  # times the lowest loss


def _drawn(fit: Fit) -> list[TaskSummary]:
    """Of many tasks, draw the mean and those that have risen most."""
    *singles, last = fit.scores
    risen = sorted(singles, key=lambda task: task["floor"] - task["best"])[: panels.MAX_CURVES - 1]
    return [*(task for task in singles if task in risen), last]


def _label(task: TaskSummary) -> str:
    return task["task"] if task["is_predictable"] else f"{task['task']} (near chance)"


def by_loss(axes: Axes, fit: Fit, panel: panels.ScoreByLoss) -> None:
    tasks = _drawn(fit)
    for task, colour in zip(tasks, distinct_colours(len(tasks)), strict=True):
        observed = task["_observed"]
        axes.scatter(observed["loss"], observed["score"], s=8, color=colour, alpha=0.7, label=_label(task))
        if task["is_predictable"]:
            losses = np.geomspace(_LOWER * min(observed["loss"]), max(observed["loss"]), 60)
            scores = range_of(task).values(Link(**task["_routes"][-1]["link"]).curve(losses))
            axes.plot(losses, scores, color=colour, linewidth=1)
    axes.set(xlabel=fit.columns.get("loss", "loss"), ylabel="Score")
    axes.invert_xaxis()
    axes.legend(loc="upper left")


def by_compute(axes: Axes, fit: Fit, panel: panels.ScoreByCompute) -> None:
    """Each line is the score of the best recipe for a budget, with its 95% band. Each dataset has its own."""
    tasks = _drawn(fit)
    flops = np.array(tasks[-1]["_observed"]["flops"], float)
    budgets, answers = np.geomspace(flops.min(), _BEYOND * flops.max(), 12), []
    for ask in (fit.predict, fit.allocate):  # a law in compute alone only predicts
        with suppress(SweepError):
            answers = [scores_in(row, fit.scores) for row in ask(flops=budgets).to_dict("records")]
    for task, colour in zip(tasks, distinct_colours(len(tasks)), strict=True):
        observed = task["_observed"]
        axes.scatter(np.array(observed["flops"], float), observed["score"], s=8, color=colour, alpha=0.7)
        if task["is_predictable"] and answers:
            own = [score[1:] for scores in answers for score in scores if score.task == task["task"]]
            for middle, low, high in np.array(own, float).reshape(len(budgets), -1, 3).transpose(1, 2, 0):
                axes.plot(budgets, middle, color=colour, linewidth=1)
                axes.fill_between(budgets, low, high, color=colour, alpha=0.1, linewidth=0)
    log_axis(axes, "x", "C", budgets)
    axes.set_ylabel("Score of the best recipe")
