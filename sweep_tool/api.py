"""The public functions. Each takes a sweep file, and overrides spelt as on the command line."""

import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.launching import launch as launching
from sweep_tool.launching import preview, reading, watch
from sweep_tool.laws.result import Fit
from sweep_tool.results import fitting
from sweep_tool.results.frames import curves_frame, results_frame, to_frame
from sweep_tool.status.view import View, open_view
from sweep_tool.strategies.searching import Searching

if TYPE_CHECKING:
    import optuna
    from matplotlib.figure import Figure

__all__ = ["Fit", "SweepError", "curves", "fit", "launch", "plan", "plot", "results", "study"]

File = str | PathLike[str]


def _view(path: File, overrides: Sequence[str], where: str | None, **options: bool) -> View:
    return open_view(Path(path), [overrides] if isinstance(overrides, str) else overrides, where, **options)


def _warn(messages: Sequence[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=3)


def plan(path: File, overrides: Sequence[str] = (), *, where: str | None = None) -> pd.DataFrame:
    """Check a sweep and list its points: `run_id`, `state`, the parameters and `command`. Writes nothing."""
    view = _view(path, overrides, where, read_only=True, preview=True)
    _warn(preview.cautions(view, launching.to_start(view)))
    rows = [{"run_id": row.id, "state": row.status.state.value, **row.params} for row in view.rows]
    return to_frame(
        [values | {"command": preview.command(view, row)} for values, row in zip(rows, view.rows, strict=True)]
    )


def launch(
    path: File,
    overrides: Sequence[str] = (),
    *,
    where: str | None = None,
    retry: bool = False,
    limit: int | None = None,
    wait: bool | None = None,
) -> pd.DataFrame:
    """Start the runs that are not finished, and return the results as they stand afterwards.

    `retry` includes failed and cancelled runs, and `limit` starts only the first so many. Unless `wait` says
    otherwise, this waits for local runs and returns as soon as Slurm has the jobs. A run that fails is a row with
    the state `failed`, not an exception.
    """
    if limit is not None and limit < 1:
        raise SweepError("limit must be 1 or more")
    view = _view(path, overrides, where, preview=True)
    reading.mend_failures(view)
    if rows := launching.to_start(view, retry, limit):
        _warn(preview.cautions(view, rows) + launching.check(view, rows))
        launched = launching.start(view, rows, limit)
        _warn(launched.notes)
        if launched.executor.waits if wait is None else wait:
            watch.wait(view, launched)
        view = _view(path, overrides, where) if view.sweep.is_steered else view
        view.refresh()
    _warn(view.strategy_notes)
    return results_frame(view)


def results(path: File, overrides: Sequence[str] = (), *, where: str | None = None, all: bool = False) -> pd.DataFrame:
    """A row for each point. `all` adds the other runs once launched under the sweep's name."""
    return results_frame(_view(path, overrides, where, everything=all, brief=True))


def curves(path: File, overrides: Sequence[str] = (), *, where: str | None = None, all: bool = False) -> pd.DataFrame:
    """A row for each point and `step`, with every metric reported at that step."""
    return curves_frame(_view(path, overrides, where, everything=all, brief=True))


def fit(
    data: pd.DataFrame | File,
    law: str | None = None,
    *,
    params: Mapping[str, Any] | None = None,
    where: str | None = None,
    n: str | None = None,
    d: str | None = None,
    loss: str | None = None,
    by: str | None = None,
    reference: str | float | None = None,
    lr: str | None = None,
    batch: str | None = None,
    run: str | None = None,
    objective: str | None = None,
    delta: float | None = None,
    draws: int | None = None,
) -> Fit:
    """Fit a law to a DataFrame, a table file, or a sweep file's finished runs.

    `law` is a name, or a formula whose `params` each have a range, a value or a definition. `n`, `d`, `loss`, `by`,
    `lr`, `batch` and `run` name columns; obvious ones are found. `draws` is the size of the bootstrap, 1,000.
    """
    given = {name: value for name, value in locals().items() if value is not None and name not in ("data", "where")}
    if isinstance(data, pd.DataFrame):
        return fitting.fit_frame(data, where, given)
    if fitting.is_sweep_file(Path(data)):
        return fitting.fit_sweep(_view(data, (), where, brief=True), given)
    return fitting.fit_table(Path(data), where, given)


def plot(fit: Fit, path: File | None = None) -> "Figure":
    """Draw a fit with matplotlib, and save it if `path` names a .png, .pdf or .svg file."""
    from sweep_tool.report.figures import draw

    return draw(fit, None if path is None else Path(path))


def study(path: File, overrides: Sequence[str] = (), *, where: str | None = None) -> "optuna.Study":
    """A search's Optuna study, rebuilt from the store. Each point has its own; `where` or overrides choose one."""
    view = _view(path, overrides, where)
    if not view.sweep.spec.search:
        raise SweepError(f"{path} has no search section")
    studies = Searching(view.plan, view.store, view.groups).optuna_studies()
    if len(studies) != 1:
        raise SweepError(f"{len(studies)} points match, each with its own study; choose one with where")
    return studies[0]
