"""Fitting a law to a sweep's results or to a table file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from sweep_tool.errors import Origin, SweepError
from sweep_tool.language.selection import select
from sweep_tool.laws.fitting import Options, fit
from sweep_tool.laws.result import Fit
from sweep_tool.results.frames import results_frame
from sweep_tool.results.tables import read_table
from sweep_tool.status.columns import objective_column
from sweep_tool.status.view import View, narrow
from sweep_tool.store.records import State


def is_sweep_file(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def sweep_options(view: View, given: dict[str, Any]) -> Options:
    """`given` over the sweep file's `fit` section. Another law does not inherit the options of that section's law."""
    section = view.sweep.spec.fit
    options = section.model_dump(exclude_none=True, exclude={"where"}) if section else {}
    if given.get("law", options.get("law")) != options.get("law"):
        options = {name: value for name, value in options.items() if name not in ("params", "by", "reference")}
    options |= given
    if view.metric and "loss" not in options:
        if view.metric.goal == "max":
            raise SweepError(f"laws describe a loss, and higher {view.metric.name} is better; name a loss with --loss")
        options["loss"] = objective_column(view)
    return Options(**options)


def fit_sweep(view: View, given: dict[str, Any]) -> Fit:
    section = view.sweep.spec.fit
    rows = (
        narrow(view, section.where, view.sweep.file.origin("fit", "where"))
        if section and section.where
        else view.points
    )
    shared = len(rows) - len({row.id for row in rows})
    if not any(row.status.state == State.DONE for row in rows):
        raise SweepError(f"no run of {view.name} is done, so there is nothing to fit yet")
    frame = results_frame(replace(view, rows=rows)).drop_duplicates("run_id")
    frame.index = frame.run_id.str[:8].rename(None)  # so that messages name runs
    frame.attrs["swept"] = view.varied
    result = fit(frame, sweep_options(view, given))
    left_out = {"excluded by fit.where": len(view.points) - len(rows), "the same run as another point": shared}
    return replace(result, left_out={why: count for why, count in left_out.items() if count} | result.left_out)


def fit_frame(frame: pd.DataFrame, where: str | None, given: dict[str, Any]) -> Fit:
    if not where:
        return fit(frame, Options(**given))
    rows = frame.rename(columns=str).astype(object).where(frame.notna().to_numpy(), None).to_dict("records")
    kept = frame[select(rows, [where], Origin("--where"))]
    result = fit(kept, Options(**given))
    excluded = {"excluded by --where": len(frame) - len(kept)} if len(kept) < len(frame) else {}
    return replace(result, left_out=excluded | result.left_out)


def fit_table(path: Path, where: str | None, given: dict[str, Any]) -> Fit:
    frame = read_table(path)
    try:
        return fit_frame(frame, where, given)
    except SweepError as error:
        raise Origin(str(path)).error(str(error)) from None
