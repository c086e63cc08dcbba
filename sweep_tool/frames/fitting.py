"""Fitting a law to a sweep's results, a table file or a DataFrame. `sweep fit` and Python's `fit` both call this."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from sweep_tool.errors import Origin, SweepError
from sweep_tool.frames.results import records_of, results_frame
from sweep_tool.frames.tables import read_table
from sweep_tool.language.selection import select
from sweep_tool.laws.fitting import Options, fit
from sweep_tool.laws.result import Fit, is_saved_fit
from sweep_tool.status.columns import objective_column
from sweep_tool.status.opening import Query, open_results
from sweep_tool.status.view import View
from sweep_tool.store.records import State


def fit_file(query: Query, given: Options, on_opening: Callable[[View], None]) -> Fit:
    """Fit a sweep file or a table, or load a saved fit. A sweep's view goes to `on_opening`, to show its notes."""
    file = query.file
    if file.suffix.lower() in (".yaml", ".yml"):
        view = open_results(query)
        on_opening(view)
        return fit_sweep(view, given)
    if query.overrides:
        raise SweepError(f"{query.overrides[0]}: overrides are for sweep files; select a table's rows with --where")
    if not is_saved_fit(file):
        return _fit_table(file, query.where, given)
    if given != Options() or query.where:
        raise SweepError(f"{file} is a saved fit, which cannot be fitted again; give the sweep file or table instead")
    return Fit.load(file)


def fit_sweep(view: View, given: Options) -> Fit:
    section = view.sweep.spec.fit
    rows = view.points
    if section and section.where:
        rows = view.points_meeting(section.where, view.sweep.file.origin("fit", "where"))
    if not any(row.status.state == State.DONE for row in rows):
        raise SweepError(f"no run of {view.name} is done, so there is nothing to fit yet")
    frame = results_frame(view.with_rows(rows)).drop_duplicates("run_id")
    frame.index = frame.run_id.str[:8].rename(None)  # so that messages name runs
    frame.attrs["swept"] = view.varied
    left_out = {
        "excluded by fit.where": len(view.points) - len(rows),
        "the same run as another point": len(rows) - len(frame),
    }
    return _also_left_out(fit(frame, _sweep_options(view, given)), left_out)


def _sweep_options(view: View, given: Options) -> Options:
    """Fill in the options that were not given from the sweep file's `fit` section and its metric."""
    section = view.sweep.spec.fit
    defaults = Options(**section.model_dump(exclude={"where"})) if section else Options()
    if given.law not in (None, defaults.law):  # these belong to the section's own law
        defaults = replace(defaults, params=None, by=None, reference=None)
    options = given.over(defaults)
    if options.loss is not None or not view.metric:
        return options
    if view.metric.goal == "max":
        raise SweepError(f"laws describe a loss, and higher {view.metric.name} is better; name a loss with --loss")
    return replace(options, loss=objective_column(view))


def fit_frame(frame: pd.DataFrame, where: str | None, given: Options) -> Fit:
    if not where:
        return fit(frame, given)
    kept = frame[select(records_of(frame.rename(columns=str)), [where], Origin("--where"))]
    return _also_left_out(fit(kept, given), {"excluded by --where": len(frame) - len(kept)})


def _fit_table(path: Path, where: str | None, given: Options) -> Fit:
    frame = read_table(path)
    try:
        return fit_frame(frame, where, given)
    except SweepError as error:
        raise Origin(str(path)).error(str(error)) from None


def _also_left_out(result: Fit, counts: dict[str, int]) -> Fit:
    return replace(result, left_out={reason: count for reason, count in counts.items() if count} | result.left_out)
