"""The public functions. Each takes a sweep file, and overrides spelt as on the command line."""

import inspect
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from sweep_tool.choose.decide import Question, request_for
from sweep_tool.choose.history import History
from sweep_tool.choose.registry import strategy_of
from sweep_tool.choose.search.strategy import only_study
from sweep_tool.errors import SweepError
from sweep_tool.frames.fitting import fit_sources
from sweep_tool.frames.results import curves_frame, results_frame, to_frame
from sweep_tool.launching import launch as launching
from sweep_tool.launching.preview import preview
from sweep_tool.launching.starting import Launched
from sweep_tool.laws.options import Options, joined_names, parse_roles
from sweep_tool.laws.result import Fit
from sweep_tool.status.looking import refreshed
from sweep_tool.status.opening import Others, Query, open_planned, open_results

if TYPE_CHECKING:
    import optuna
    from matplotlib.figure import Figure

__all__ = ["Fit", "SweepError", "curves", "fit", "launch", "plan", "plot", "results", "study"]

File = str | PathLike[str]


def _query(path: File, overrides: Sequence[str], where: str | None, *, everything: bool = False) -> Query:
    words = (overrides,) if isinstance(overrides, str) else tuple(overrides)
    return Query(Path(path), words, where, Others.ALL if everything else Others.NONE)


def _warn(messages: Iterable[str]) -> None:
    """Give Python's warning for each message that the command line would print, naming the user's own line."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("sweep_tool."):
        level, frame = level + 1, frame.f_back
    for message in dict.fromkeys(messages):
        warnings.warn(message, stacklevel=level)


class _Warner(launching.Listener):
    def warn(self, warnings: list[str]) -> None:
        _warn(warnings)

    def started(self, launched: Launched) -> None:
        _warn(launched.submitted.notes)


def plan(path: File, overrides: Sequence[str] = (), *, where: str | None = None) -> pd.DataFrame:
    """Check a sweep and list its points: `run_id`, `state`, the parameters and `command`. Writes nothing."""
    found = preview(_query(path, overrides, where))
    _warn([*found.warnings, *found.view.concerns])
    rows = [
        {"run_id": row.id, "state": row.status.state.value, **row.params, "command": found.command(row)}
        for row in found.view.planned
    ]
    return to_frame(rows)


def launch(
    path: File,
    overrides: Sequence[str] = (),
    *,
    where: str | None = None,
    retry: bool = False,
    retrain: bool = False,
    limit: int | None = None,
    wait: bool | None = None,
) -> pd.DataFrame:
    """Start the runs that are not finished, and return the results as they stand afterwards.

    `retry` includes failed and cancelled runs, and `retrain` finished ones of another version, which otherwise raise
    SweepError. `limit` starts only the first so many.

    Unless `wait` says
    otherwise, this waits for local runs and returns as soon as Slurm has the jobs. A run that fails is a row with
    the state `failed`, not an exception. Whatever `sweep launch` would note, such as a reached budget, is a warning.
    """
    query = _query(path, overrides, where)
    outcome = launching.launch(query, _Warner(), retry=retry, retrain=retrain, limit=limit, wait=wait)
    view = outcome.view
    if outcome.launched:
        view = refreshed(view)
    if outcome.launched and view.sweep.is_steered:  # `where` selects among the rows that it has now
        view = replace(open_planned(query), notes=outcome.view.notes)
    _warn(view.concerns)
    return results_frame(view)


def results(path: File, overrides: Sequence[str] = (), *, where: str | None = None, all: bool = False) -> pd.DataFrame:
    """Return a row for each point. `all` adds the other runs once launched under the sweep's name."""
    view = open_results(_query(path, overrides, where, everything=all))
    _warn(view.concerns)
    return results_frame(view)


def curves(path: File, overrides: Sequence[str] = (), *, where: str | None = None, all: bool = False) -> pd.DataFrame:
    """Return a row for each point and `step`, with every metric reported at that step."""
    view = open_results(_query(path, overrides, where, everything=all))
    _warn(view.concerns)
    return curves_frame(view)


def fit(
    data: pd.DataFrame | File | Sequence[pd.DataFrame | File],
    law: str | None = None,
    *,
    params: Mapping[str, Any] | None = None,
    where: str | None = None,
    roles: Mapping[str, str] | None = None,
    n: str | None = None,
    d: str | None = None,
    c: str | None = None,
    loss: str | None = None,
    by: str | Sequence[str] | None = None,
    compare: str | Sequence[str] | None = None,
    variables: str | Sequence[str] | None = None,
    mixture: str | Sequence[str] | None = None,
    score: str | Sequence[str] | None = None,
    chance: float | None = None,
    cost: str | None = None,
    weight_bytes: str | None = None,
    price: float | None = None,
    reference: str | float | None = None,
    lr: str | None = None,
    batch: str | None = None,
    run: str | None = None,
    objective: str | None = None,
    delta: float | None = None,
    draws: int | None = None,
) -> Fit:
    """Fit a law to a DataFrame, a table file, a sweep file's finished runs, or a list of those.

    `law` is a name, or a formula whose `params` each have a range, a value or a definition. The default is `auto`.
    `roles` says what columns mean, as in `{"eta": "lr"}`, and usual names are understood. `n`, `d`, `c`, `loss`, `by`,
    `lr`, `batch` and `run` are short ways to give a role, and `loss` may also be an expression. `compare` names the
    columns of arms, which the fit's `comparison` measures against `reference`. `draws` is the size of the bootstrap.

    `variables` names the columns that the law describes beside size and tokens, and `mixture` those that are shares of
    one whole. Both take patterns. `cost` and `weight_bytes` are expressions that replace 6 N D and N bits / 8.
    `price` is the money for one GPU-hour.

    `score` names benchmark scores to predict through the loss, and `chance` is what guessing scores. In a table with a
    row for each run and task, `by` names the column of tasks.
    """
    given = Options(
        law=law,
        roles=parse_roles(roles),
        params=params,
        n=n,
        d=d,
        c=c,
        loss=loss,
        by=joined_names(by),
        compare=joined_names(compare),
        variables=joined_names(variables),
        mixture=joined_names(mixture),
        score=joined_names(score),
        chance=chance,
        cost=cost,
        weight_bytes=weight_bytes,
        price=price,
        reference=reference,
        lr=lr,
        batch=batch,
        run=run,
        objective=objective,
        delta=delta,
        draws=draws,
    )
    items = [data] if isinstance(data, pd.DataFrame | str | PathLike) else data
    sources = [item if isinstance(item, pd.DataFrame) else _query(item, (), None) for item in items]
    return fit_sources(sources, where, given, on_opening=lambda view: _warn(view.concerns))


def plot(fit: Fit, path: File | None = None, *, predictions: pd.DataFrame | None = None) -> "Figure":
    """Draw a fit with matplotlib, and save it if `path` names a .png, .pdf or .svg file.

    `predictions` is an answer of `predict` or `allocate`, to mark on the panel of loss against compute.
    """
    from sweep_tool.show.figures import draw

    return draw(fit, None if path is None else Path(path), predictions)


def study(path: File, overrides: Sequence[str] = (), *, where: str | None = None) -> "optuna.Study":
    """Rebuild a search's Optuna study from the store. Each point has its own; `where` or overrides choose one."""
    view = open_planned(_query(path, overrides, where))
    _warn(view.concerns)
    question = Question(groups=view.groups)
    ledger, decision = view.reader.decide(question, with_every_curve=True)
    return only_study(
        strategy_of(view.plan), request_for(view.plan, question), History(ledger, decision.outdated), str(path)
    )
