"""A sweep's results and curves as DataFrames."""

from typing import Any

import pandas as pd

from sweep_tool.status.columns import metric_column, parameter_names, result_rows
from sweep_tool.status.view import View
from sweep_tool.store.metrics import curve


def to_frame(rows: list[dict[str, Any]], columns: list[str] | None = None) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=columns)
    for name in frame.columns[frame.dtypes == "object"]:
        values = frame[name].dropna()
        if len(values) and values.map(type).isin([int, float]).all():  # FLOPs outgrow 64-bit integers
            frame[name] = frame[name].astype(float)
    return frame


def results_frame(view: View) -> pd.DataFrame:
    return to_frame(*result_rows(view))


def curves_frame(view: View) -> pd.DataFrame:
    """A row for each point and step."""
    parameters = parameter_names(view)
    points = to_frame([{**row.params, "run_id": row.id, "state": row.status.state.value} for row in view.points])
    owners: list[int] = []
    steps: list[dict[str, Any]] = []
    for index, row in enumerate(view.points):
        for step, values in curve(view.store.attempt(row.id, row.status.record.attempts)):
            owners.append(index)
            steps.append({"step": step, **{metric_column(name, parameters): value for name, value in values.items()}})
    points = points.reindex(columns=list(dict.fromkeys(["run_id", "state", *parameters]))).drop(
        columns="step", errors="ignore"
    )
    return pd.concat([points.iloc[owners].reset_index(drop=True), to_frame(steps, None if steps else ["step"])], axis=1)
