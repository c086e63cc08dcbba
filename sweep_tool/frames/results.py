"""A sweep's results and curves as DataFrames, and shaping them with --mean, --best, --sort and --columns."""

from typing import Any

import pandas as pd

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws.table.seeds import mean_over_seeds
from sweep_tool.roles import Role
from sweep_tool.spec.sweep import no_goal
from sweep_tool.status.columns import metric_column, objective_column, parameter_names, result_table
from sweep_tool.status.view import View
from sweep_tool.store.metrics import curve

# A sweep's results and curves as DataFrames.


def to_frame(rows: list[dict[str, Any]], columns: list[str] | None = None) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=columns)
    for name in frame.columns[frame.dtypes == "object"]:
        values = frame[name].dropna()
        if len(values) and values.map(type).isin([int, float]).all():  # FLOPs outgrow 64-bit integers
            frame[name] = frame[name].astype(float)
    return frame


def records_of(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Return a frame's rows as plain mappings, with None for each missing value."""
    return frame.astype(object).where(frame.notna().to_numpy(), None).to_dict("records")


def results_frame(view: View) -> pd.DataFrame:
    table = result_table(view)
    return to_frame(table.rows, table.columns)


def curves_frame(view: View) -> pd.DataFrame:
    """Return a row for each point and step."""
    parameters = parameter_names(view)
    owners: list[int] = []  # for each step, the place of its point
    steps: list[dict[str, Any]] = []
    for place, row in enumerate(view.points):
        for step, values in curve(view.store.last_attempt(row.id, row.status.record)):
            owners.append(place)
            steps.append({"step": step, **{metric_column(name, parameters): value for name, value in values.items()}})
    columns = [name for name in dict.fromkeys(["run_id", "state", *parameters]) if name != "step"]
    points = to_frame(
        [{**row.params, "run_id": row.id, "state": row.status.state.value} for row in view.points], columns
    )
    reports = to_frame(steps) if steps else to_frame([], ["step"])
    return pd.concat([points.iloc[owners].reset_index(drop=True), reports], axis=1)


# `sweep results` with --mean, --best, --sort and --columns.


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _checked(frame: pd.DataFrame, names: list[str], option: str) -> list[str]:
    for name in names:
        if name not in frame:
            raise SweepError(f"{option}: there is no column '{name}'{suggest(name, frame.columns)}")
    return names


def _keys(frame: pd.DataFrame, names: list[str]) -> list[pd.Series]:
    """Return keys to group by that also work for lists and missing values. With no names, all rows are one group."""
    return [frame[name].map(repr) for name in names] or [pd.Series(0, frame.index)]


def averaged(frame: pd.DataFrame, view: View) -> pd.DataFrame:
    """Return a row for each setting: each metric's mean and deviation over its done seeds, and how many there were."""
    seeds = view.roles.names(Role.SEED)
    if not seeds:
        raise SweepError("--mean: no key is a seed; if yours has another name, declare it, as in roles: {rs: seed}")
    setting = [name for name in view.varied if name not in seeds and name in frame]
    view.check_one_version()
    frame = frame[~frame.held]
    diverged = (frame.state == "diverged").groupby(_keys(frame, setting)).transform("sum")
    done = frame.assign(seeds_diverged=diverged)[frame.state == "done"]
    groups = done.groupby(_keys(done, setting), sort=False)
    parameters = [name for name in parameter_names(view) if name not in seeds and name in done]
    shared = [name for name in parameters if groups[name].agg(lambda values: values.map(repr).nunique()).le(1).all()]
    means = groups[shared].first().assign(seeds=groups.size())
    if done.seeds_diverged.any():
        means["seeds_diverged"] = groups.seeds_diverged.first()
    for name in done:
        if f"{name}_step" in done:  # so it is a metric
            averages = [mean_over_seeds(values.dropna()) for _, values in groups[name]]
            means[name] = [each.mean_or_divergence for each in averages]
            means[f"{name}_std"] = [each.deviation for each in averages]
    return means.reset_index(drop=True)


def best_of_each(frame: pd.DataFrame, view: View, by: str) -> pd.DataFrame:
    """Return the best done row for each value of the columns `by`."""
    metric = objective_column(view)
    if not (view.metric and metric):
        raise SweepError("--best needs a metric to compare runs by; set one in the sweep file, or pass metric=NAME")
    if not view.sweep.knows_its_goal:
        raise no_goal(view.sweep)
    names = _checked(frame, _names(by), "--best")
    if metric not in frame:
        return frame.head(0)
    view.check_one_version()
    done = frame[(frame.state == "done") & ~frame.held] if "state" in frame else frame
    done = done.dropna(subset=metric)
    if "seeds_diverged" in done:  # such a mean is of the lucky seeds alone, so it loses to any other
        is_stable = done.seeds_diverged == 0
        done = done[is_stable | ~is_stable.groupby(_keys(done, names)).transform("any")]
    groups = done.groupby(_keys(done, names), sort=False)[metric]
    return done.loc[groups.idxmax() if view.metric.goal == "max" else groups.idxmin()]


def sorted_by(frame: pd.DataFrame, order: str) -> pd.DataFrame:
    """Sort by some columns. A name that starts with a minus goes from high to low."""
    names = _names(order)
    return frame.sort_values(
        _checked(frame, [name.removeprefix("-") for name in names], "--sort"),
        ascending=[not name.startswith("-") for name in names],
        kind="stable",
        key=lambda column: column.map(str) if column.dtype == object else column,
    )


def shaped(
    frame: pd.DataFrame, view: View, *, mean: bool, best: str | None, sort: str | None, columns: str | None
) -> pd.DataFrame:
    """Apply the options that were given. An empty `best` asks for the best row of all."""
    if mean:
        frame = averaged(frame, view)
    if best is not None:
        frame = best_of_each(frame, view, best)
    if sort:
        frame = sorted_by(frame, sort)
    if columns:
        frame = frame[_checked(frame, list(dict.fromkeys(_names(columns))), "--columns")]
    return frame
