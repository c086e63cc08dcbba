"""Benchmark scores in a table: a column for each task, or a row for each run and task."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError, first_few
from sweep_tool.laws.options import Options, split_names
from sweep_tool.laws.table import groups
from sweep_tool.laws.table.columns import roles_of, with_derived_columns
from sweep_tool.laws.table.numbers import parse_column, table_mark
from sweep_tool.laws.table.variables import columns_matching
from sweep_tool.names import column_named, columns_like
from sweep_tool.roles import SCALES, Role, Roles
from sweep_tool.roles.guessing import guess, has_usual_name
from sweep_tool.roles.hints import is_about_a_score, is_reward, is_share_right, own_loss_of

MEAN = "mean"
FROM_SCORE = "-ln(score)"  # the column that stands for the loss in a table without one
MAX_TASKS = 500

_LOWEST, _HIGHEST = 0.001, 0.999  # of a score that stands for a loss
_FEWEST_PERCENT = 3  # if the best run scores less, a score above 1 is no percentage
_SPAN = (0.2, 0.4)  # the fractions that stand for the lowest and the highest of a metric that has no bounds


class Range(NamedTuple):
    """A score is `zero + unit * fraction`, and all else works on the fractions."""

    zero: float = 0.0
    unit: float = 1.0

    @classmethod
    def of(cls, name: str, values: pd.Series) -> "Range":
        low, high = float(values.min()), float(values.max())
        if not (low < 0 or high > 1):
            return cls()
        if low >= 0 and high <= 100 and (is_share_right(name) or (high >= _FEWEST_PERCENT and not is_reward(name))):
            return cls(unit=100.0)
        unit = ((high - low) or abs(high)) / (_SPAN[1] - _SPAN[0])
        return cls(low - _SPAN[0] * unit, unit)

    @property
    def is_bounded(self) -> bool:
        return self in (Range(), Range(unit=100.0))

    def fractions(self, values: Any) -> Any:
        return (values - self.zero) / self.unit

    def values(self, fractions: Any) -> Any:
        return self.zero + self.unit * fractions


@dataclass(frozen=True, kw_only=True)
class ScoredTask:
    name: str
    scores: pd.Series  # as fractions, for each run
    range: Range
    chance: float | None  # as a fraction
    own_loss: pd.Series | None = None
    standard_error: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Scored:
    runs: pd.DataFrame  # a row for each run, without its tasks' columns
    tasks: list[ScoredTask]  # several are followed by their mean
    options: Options  # for the law of the runs' loss


def read_scores(table: pd.DataFrame, options: Options) -> Scored:
    names = columns_matching(options.score, list(table.columns), "score")
    names = [name for name in names if name in split_names(options.score) or not is_about_a_score(name)]
    if not names:
        raise SweepError(f"score: only standard errors and steps match '{options.score}'; name the scores themselves")
    if sizes := [name for name in names if guess(name) in SCALES and name not in options.declared]:
        raise SweepError(f"score: {sizes[0]} is a size, and no score; name a result that is better if it is higher")
    if options.loss in names:
        raise SweepError(f"{options.loss} is named as both the loss and a score; keep it as the score")
    table = with_derived_columns(table, options.loss)
    by = _task_column(table, options)
    found = _from_long(table, names, by, options) if by else _from_wide(table, names, options)
    if not found.tasks:
        raise SweepError(f"score: no run has a value of {options.score} yet")
    if len(found.tasks) > MAX_TASKS:
        raise SweepError(f"score: {len(found.tasks):,} tasks are more than the limit of {MAX_TASKS}; name fewer")
    taken = set(table.columns) - set(found.runs.columns)  # such as a score, whose role may have been declared
    roles = {name: role for name, role in (options.roles or {}).items() if name not in taken}
    found = replace(found, options=replace(found.options, roles=roles or None))
    if len(found.tasks) > 1:
        found.tasks.append(_mean_of(found.tasks))
    return found if _has_loss(found) else _with_scores_as_losses(found)


def as_loss(fractions: pd.Series) -> pd.Series:
    return -np.log(fractions.clip(_LOWEST, _HIGHEST))


def losses_beside(scores: pd.Series, scale: Range, metrics: pd.DataFrame) -> pd.Series:
    """Return the losses of runs that are judged by a score: those among their metrics, or else the score as a loss."""
    if loss := roles_of(metrics, {}).name(Role.LOSS):
        return metrics[loss]
    return as_loss(scale.fractions(scores))


def _task_column(table: pd.DataFrame, options: Options) -> str | None:
    """`by` names the tasks of a long table, unless it names precisions."""
    if options.by and "," not in options.by:
        name = column_named(options.by, table.columns)
        has_widths = all(groups.bits_in_name(groups.label(value)) for value in table[name].dropna().unique())
        if not (has_widths or has_usual_name(name, Role.PRECISION)):
            return name
    return _roles(table, replace(options, by=None)).name(Role.TASK)


def _numbers(table: pd.DataFrame, name: str) -> pd.Series:
    cells = table[name].map(lambda cell: cell.strip().removesuffix("%") if isinstance(cell, str) else cell)
    return parse_column(cells, table_mark(table))


def _fractions(table: pd.DataFrame, name: str) -> tuple[pd.Series, Range]:
    values = _numbers(table, name).replace([np.inf, -np.inf], np.nan)
    if is_share_right(name) and not (wrong := values[(values < 0) | (values > 100)]).empty:
        raise SweepError(
            f"row {wrong.index[0]}: {name} is {wrong.iloc[0]:g}; such a score is a fraction or a percentage. "
            "Correct the value, or give the column another name"
        )
    whole = Range.of(name, values)
    if not (whole.is_bounded and table.attrs.get("is_joined")):
        return whole.fractions(values), whole
    # Of several sources, one may have fractions and another percentages.
    return values / np.where(values.groupby(table["source"]).transform("max") > 1, 100.0, 1.0), whole


def _chance(table: pd.DataFrame, options: Options) -> float | None:
    chance = options.chance
    if chance is None and (found := columns_like("chance", table.columns)):
        chance = float(_numbers(table, found[0]).median())
    if chance is None or np.isnan(chance):
        return None
    if not 0 <= chance < 100:
        raise SweepError(f"chance is {chance:g}; it is what guessing scores, such as 0.25")
    return chance / 100 if chance >= 1 else chance


def _task(table: pd.DataFrame, score: str, name: str, options: Options) -> ScoredTask:
    scores, scale = _fractions(table, score)
    own_loss = None if options.loss else own_loss_of(score, list(table.columns))
    errors = _numbers(table, f"{score}_stderr").dropna() if f"{score}_stderr" in table else []
    return ScoredTask(
        name=name,
        scores=scores,
        range=scale,
        chance=_chance(table, options) if scale.is_bounded else None,
        own_loss=_numbers(table, own_loss) if own_loss else None,
        standard_error=float(np.median(errors)) / scale.unit if len(errors) else 0.0,
    )


def _from_wide(table: pd.DataFrame, names: list[str], options: Options) -> Scored:
    tasks = [task for name in names if (task := _task(table, name, name, options)).scores.notna().any()]
    own_losses = [found for name in names if (found := own_loss_of(name, list(table.columns)))]
    runs = table.drop(columns=[*names, *(name for name in own_losses if name != options.loss)])
    return Scored(runs=runs, tasks=tasks, options=replace(options, score=None, chance=None))


def _from_long(table: pd.DataFrame, names: list[str], by: str, options: Options) -> Scored:
    table = table[table[by].notna()]
    law_options = replace(
        options, score=None, chance=None, by=None if columns_like(options.by or "", [by]) else options.by
    )
    own_losses = {own_loss_of(name, list(table.columns)) for name in names} - {options.loss}
    others = [name for name in table.columns if name not in {*names, by, *own_losses}]
    roles = _roles(table[others], law_options)
    loss = roles.name(Role.LOSS)
    named = [options.variables, options.mixture, options.compare]
    keys = [
        *_telling_runs_apart(roles),
        *(name for text in named for name in columns_matching(text, others, "variables")),
    ]
    run_of_row = _run_numbers(table, [*keys, *([loss] if loss else [])], by)
    is_loss_of_task = table[by].nunique() > 1 and run_of_row.is_unique
    if is_loss_of_task:
        run_of_row = _run_numbers(table, keys, by)

    by_run = table[others].astype(str).groupby(run_of_row)
    firsts = run_of_row.drop_duplicates()
    runs = table.loc[firsts.index, [name for name in others if by_run[name].nunique(dropna=False).max() <= 1]]
    row_of_run = pd.Series(firsts.index, firsts.to_numpy())
    tasks = []
    for score in names:
        for label, rows in table.groupby(table[by].map(groups.label), sort=False):
            own = rows.set_axis(row_of_run[run_of_row[rows.index]].to_numpy())
            task = _task(own, score, f"{label}/{score}" if len(names) > 1 else str(label), options)
            if task.scores.notna().any():
                tasks.append(replace(task, own_loss=_numbers(own, loss)) if loss and is_loss_of_task else task)
    if loss and is_loss_of_task:
        runs = runs.assign(**{loss: pd.concat([task.own_loss for task in tasks], axis=1).mean(axis=1, skipna=False)})
    return Scored(runs=runs, tasks=tasks, options=law_options)


def _run_numbers(table: pd.DataFrame, keys: list[str], by: str) -> pd.Series:
    """Rows that agree in the keys are of one run. If a task has several such rows, they are repeats, in order."""
    texts = [table[name].map(str) for name in keys]
    repeat = table.groupby([*texts, table[by].map(str)]).cumcount()
    return table.groupby([*texts, repeat], sort=False).ngroup()


def _mean_of(tasks: list[ScoredTask]) -> ScoredTask:
    """A run that lacks some task has no mean."""
    chances = [task.chance for task in tasks if task.chance is not None]
    if not all(task.range.is_bounded for task in tasks):
        means = pd.concat([task.range.values(task.scores) for task in tasks], axis=1).mean(axis=1, skipna=False)
        scale = Range.of("reward", means)  # our own name
        return ScoredTask(name=MEAN, scores=scale.fractions(means), range=scale, chance=None)
    return ScoredTask(
        name=MEAN,
        scores=pd.concat([task.scores for task in tasks], axis=1).mean(axis=1, skipna=False),
        range=min(task.range for task in tasks),
        chance=float(np.mean(chances)) if len(chances) == len(tasks) else None,
    )


def _has_loss(found: Scored) -> bool:
    return bool(_roles(found.runs, found.options).name(Role.LOSS))


def _with_scores_as_losses(found: Scored) -> Scored:
    """Without a loss of the whole run, use the tasks' own. Without those, the law describes the scores directly."""
    if several := _roles(found.runs, found.options).tied.get(Role.LOSS):
        raise SweepError(f"{first_few(several, limit=6)} could each be the loss; choose with --loss")
    own = [task.own_loss for task in found.tasks if task.own_loss is not None]
    if own:
        name, loss = "task loss", pd.concat(own, axis=1).mean(axis=1, skipna=False)
    else:
        name, loss = FROM_SCORE, as_loss(found.tasks[-1].scores)
    return replace(found, runs=found.runs.assign(**{name: loss}), options=replace(found.options, loss=name))


def _roles(table: pd.DataFrame, options: Options) -> Roles:
    with_all = with_derived_columns(table, options.loss, options.by)
    return roles_of(with_all, options.for_columns(table.columns).declared)


def _telling_runs_apart(roles: Roles) -> list[str]:
    of_a_run = (*SCALES, Role.PRECISION, Role.LR, Role.BATCH, Role.RUN, Role.SEED, Role.STATE)
    return [name for role in of_a_run for name in split_names(roles.name(role))]
