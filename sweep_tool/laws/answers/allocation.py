"""Asking a fit for the recipes of budgets, which may be in FLOPs, GPU-hours or days."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.answers import wording
from sweep_tool.laws.answers.answers import Answers, Limits, hours_of, tabulate
from sweep_tool.laws.answers.best_rates import Hyperparameters
from sweep_tool.laws.model.timing import NO_TIMES
from sweep_tool.laws.table.groups import label


def allocate(answers: Answers, asked: pd.DataFrame, limits: Limits, gpu_flops: float | str | None) -> pd.DataFrame:
    """Add its recipe to each row of `asked`. Hours buy FLOPs at each candidate's speed, or else at `gpu_flops`."""
    if "days" in asked:
        asked = asked.assign(gpu_hours=hours_of(asked.days, asked.get("gpus")))
    question = asked.drop(columns=["days", "gpu_hours"], errors="ignore")
    if "gpu_hours" not in asked:
        answer = answers.allocate(question, limits)
    elif gpu_flops is None and answers.timing.has_gpus:
        budgets = question.groupby(asked.gpu_hours, sort=False)
        answer = pd.concat(answers.allocate(own, replace(limits, gpu_hours=float(hours))) for hours, own in budgets)
    else:
        at_one_speed = question.assign(flops=asked.gpu_hours * _speeds(answers, asked, gpu_flops))
        answer = answers.allocate(at_one_speed.drop(columns="gpus", errors="ignore"), limits)
        answer = answer.drop(columns=list(filter(wording.is_time, answer.columns)))
    return asked.assign(**answer)


def with_tuned_settings(answers: Answers, recipes: pd.DataFrame, laws: Mapping[str, Hyperparameters]) -> pd.DataFrame:
    """Add the learning rate and batch size to each recipe whose group has a law for them."""
    if not laws or not {"n_params", "tokens"} <= set(recipes):
        return recipes
    groups = recipes.groupby(_groups_of(answers, recipes), sort=False)
    parts = [laws[str(group)].added_to(own) if group in laws else own for group, own in groups]
    return pd.concat(parts).reindex(recipes.index)


def _groups_of(answers: Answers, rows: pd.DataFrame) -> pd.Series:
    """Name each row's precision or arm. A law without groups has one, whose name is empty."""
    groups = answers.arm_names()
    if answers.arm_argument in rows and groups:
        return rows[answers.arm_argument].map(label)
    return pd.Series(groups[0] if groups else "", rows.index)


def _speeds(answers: Answers, asked: pd.DataFrame, gpu_flops: float | str | None) -> pd.Series | float:
    """Return the FLOPs that a GPU-hour buys for each row's group."""
    if gpu_flops is not None:
        return 3600 * float(tabulate({"gpu_flops": gpu_flops}).gpu_flops.item())
    speeds = _groups_of(answers, asked).map(answers.estimate.details.get("flops_per_gpu_hour", {}))
    if speeds.isna().any():
        raise SweepError(NO_TIMES)
    return speeds
