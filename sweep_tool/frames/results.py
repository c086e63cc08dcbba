"""A sweep's results and curves as DataFrames."""

from typing import Any

import pandas as pd

from sweep_tool.status.columns import metric_column, parameter_names, result_table
from sweep_tool.status.view import View
from sweep_tool.store.metrics import curve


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
