"""Why a recipe has its values: the best value of each setting, from the smallest run out to the big one."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from sweep_tool.errors import SweepError
from sweep_tool.laws.answers.answers import as_rows
from sweep_tool.laws.answers.loss import FittedLaw
from sweep_tool.laws.answers.panels import Panel, Series
from sweep_tool.laws.answers.wording import readable
from sweep_tool.laws.estimate import Array
from sweep_tool.laws.model.edge import CAUTION
from sweep_tool.laws.result import Fit, restore
from sweep_tool.show.panels.marks import HIGHLIGHT, curve, log_axis

_STAGES = 6
_AHEAD = 10  # times the largest run's compute, where nothing is predicted
_SIZES = ("n_params", "tokens")
_TUNED = {"lr": "lr", "batch_size": "batch"}  # a law that only takes these at their best has them under a role


@dataclass(frozen=True, kw_only=True)
class BestByScale(Panel):
    name: str
    best: Series  # against compute. The last point is the big run's.
    low: Array
    high: Array
    tried: Series
    safe: Array | None  # for the learning rate: the highest that a recipe may have
    held: dict[str, Any]  # the big run's categories, which the whole curve has
    is_asked: bool  # the big run is a target or a question's


def best_by_scale(fit: Fit, predictions: pd.DataFrame | None) -> list[BestByScale]:
    fitted = restore(fit)
    rows = fitted.estimate.rows
    if not (isinstance(fitted, FittedLaw) and (fitted.has_choices or fitted.estimate.details.get("tuning"))):
        return []
    if not {"N", "D", "C"} <= set(rows) or rows.C.nunique() < 2:
        return []
    has_sizes = predictions is not None and set(_SIZES) <= set(predictions)
    asked = predictions.dropna(subset=list(_SIZES)) if predictions is not None and has_sizes else pd.DataFrame()
    is_asked = not asked.empty
    try:
        runs = asked if is_asked else fit.allocate(_AHEAD * rows.C.max())
        big = runs.iloc[(runs.n_params * runs.tokens).astype(float).argmax()].dropna()
        if "group" in big:
            big[fitted.arm_argument] = big["group"]
        held = {each.name: big[each.name] for each in fitted.law.labelled if each.name in big}
        smallest = rows.iloc[rows.C.argmin()]
        sizes, tokens = np.geomspace([smallest.N, smallest.D], [float(big.n_params), float(big.tokens)], _STAGES).T
        path = fit.allocate(n_params=sizes, tokens=tokens, **held)
    except SweepError:  # its sizes follow from other settings
        return []
    return [
        _panel(fitted, path, name, held, is_asked=is_asked)
        for name in path.select_dtypes("number")
        if f"{name}_low" in path and _is_a_setting(fit, fitted, name)
    ]


def _is_a_setting(fit: Fit, fitted: FittedLaw, name: str) -> bool:
    kinds = {each["name"]: each["kind"] for each in fit.variables}
    if name in kinds:
        return kinds[name] not in ("mixture", "precision", "category")
    return name in _TUNED and not fitted.has_choices


def _panel(fitted: FittedLaw, path: pd.DataFrame, name: str, held: dict[str, Any], *, is_asked: bool) -> BestByScale:
    law = fitted.law
    keys = {name: key for each in law.other_inputs for name, key in each.keys.items()}
    safe = None
    if law.edge and law.edge.is_seen and law.edge.rate == (_TUNED | keys).get(name):
        needed = [name for each in law.other_inputs for name in each.lacks({})]  # so not both epochs and unique tokens
        runs = as_rows(path[[each for each in (*_SIZES, *needed) if each in path]], law, fitted.name)
        safe = np.ravel(law.edge.highest(runs, CAUTION))
    shown = {fitted.estimate.columns.get("group", n) if n == fitted.arm_argument else n: v for n, v in held.items()}
    return BestByScale(
        name=name,
        best=Series(6 * path.n_params.to_numpy() * path.tokens.to_numpy(), path[name].to_numpy(float)),
        low=path[f"{name}_low"].to_numpy(float),
        high=path[f"{name}_high"].to_numpy(float),
        tried=_tried(fitted, name),
        safe=safe,
        held=shown,
        is_asked=is_asked,
    )


def _tried(fitted: FittedLaw, name: str) -> Series:
    """Return each run's value against its compute. A setting need not be a column: the aspect follows from two."""
    rows = fitted.estimate.all_rows
    tuned = {each: rows[key].to_numpy(float) for each, key in _TUNED.items() if key in rows}
    return Series(6 * (rows.N * rows.D).to_numpy(), (tuned | fitted.law.numbers(rows))[name])


def draw_best_by_scale(axes: Axes, fit: Fit, panel: BestByScale) -> None:
    x, y = panel.best
    curve(axes, x, y, low=panel.low, high=panel.high, label="best (95%)")
    axes.scatter(*panel.tried, s=8, color="0.55", alpha=0.6, linewidths=0, label="tried")
    where = "the target" if panel.is_asked else f"{_AHEAD} times the largest run"
    axes.scatter(x[-1], y[-1], s=90, marker="*", color=HIGHLIGHT, zorder=5, linewidths=0)
    values = np.concatenate([panel.low, panel.high, panel.tried.y, [] if panel.safe is None else panel.safe])
    values = values[np.isfinite(values)]
    log_axis(axes, "x", "C", [*x, *panel.tried.x])
    if values.min() > 0 and values.max() > 3 * values.min():
        log_axis(axes, "y", panel.name, values)
    if panel.safe is not None:
        axes.plot(x, panel.safe, color=HIGHLIGHT, linewidth=1, linestyle="--", label="edge of divergence")
        axes.fill_between(x, panel.safe, axes.get_ylim()[1], color=HIGHLIGHT, alpha=0.07, linewidth=0)
    held = "".join(f", {name}={readable(value)}" for name, value in panel.held.items())
    title = f"Best {panel.name} by scale{held}. At {where} (★): {readable(float(y[-1]))}"
    axes.set(ylabel=panel.name, title=textwrap.fill(title, width=44))
    axes.legend(loc="upper center", bbox_to_anchor=(0.45, -0.24), ncols=3, handlelength=1.2, columnspacing=0.8)
