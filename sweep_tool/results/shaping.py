"""`sweep results` with --mean, --best, --sort and --columns."""

import pandas as pd

from sweep_tool.errors import SweepError, suggest
from sweep_tool.status.columns import objective_column, parameter_names
from sweep_tool.status.view import View


def _columns(frame: pd.DataFrame, names: list[str], option: str) -> list[str]:
    for name in names:
        if name not in frame:
            raise SweepError(f"{option}: there is no column '{name}'{suggest(name, frame.columns)}")
    return names


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _groups(frame: pd.DataFrame, names: list[str]) -> list[pd.Series]:
    return [frame[name].map(repr) for name in names] or [pd.Series(0, frame.index)]


def mean_over_seeds(frame: pd.DataFrame, view: View) -> pd.DataFrame:
    """Of done runs: each metric's mean and standard deviation, and the count of seeds, and of any that diverged."""
    _columns(frame, ["seed"], "--mean")
    setting = [name for name in view.varied if name != "seed" and name in frame]
    diverged = (frame.state == "diverged").groupby(_groups(frame, setting)).transform("sum")
    done = frame.assign(seeds_diverged=diverged)[frame.state == "done"]
    groups = done.groupby(_groups(done, setting), sort=False)
    shared = [
        name
        for name in parameter_names(view)
        if name != "seed" and name in done and groups[name].agg(lambda x: x.map(repr).nunique()).le(1).all()
    ]
    means = groups[shared].first().assign(seeds=groups.size())
    if done.seeds_diverged.any():
        means["seeds_diverged"] = groups.seeds_diverged.first()
    for name in (name for name in done if f"{name}_step" in done):
        means[name], means[f"{name}_std"] = groups[name].mean(), groups[name].std()
    return means.reset_index(drop=True)


def best_of_each(frame: pd.DataFrame, view: View, by: str) -> pd.DataFrame:
    if not view.metric:
        raise SweepError("--best needs a metric to compare runs by; set one in the sweep file, or pass metric=NAME")
    metric = objective_column(view)
    names = _columns(frame, _names(by), "--best")
    done = (
        (frame[frame.state == "done"] if "state" in frame else frame).dropna(subset=metric)
        if metric in frame
        else frame[:0]
    )
    if "seeds_diverged" in done:  # such a mean is of the lucky seeds alone
        stable = done.seeds_diverged == 0
        done = done[stable | ~stable.groupby(_groups(done, names)).transform("any")]
    groups = done.groupby(_groups(done, names), sort=False)[metric]
    return done.loc[groups.idxmax() if view.metric.goal == "max" else groups.idxmin()]


def shape(
    frame: pd.DataFrame, view: View, mean: bool, best: str | None, sort: str | None, columns: str | None
) -> pd.DataFrame:
    frame = mean_over_seeds(frame, view) if mean else frame
    frame = frame if best is None else best_of_each(frame, view, best)
    if sort:
        keys = _columns(frame, [name.removeprefix("-") for name in _names(sort)], "--sort")
        order = [not name.startswith("-") for name in _names(sort)]
        frame = frame.sort_values(
            keys, ascending=order, kind="stable", key=lambda x: x.map(str) if x.dtype == object else x
        )
    return frame[_columns(frame, list(dict.fromkeys(_names(columns))), "--columns")] if columns else frame
