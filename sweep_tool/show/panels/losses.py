"""Panels for laws of the loss."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.typing import ColorType

from sweep_tool.errors import SweepError
from sweep_tool.laws.answers import panels
from sweep_tool.laws.estimate import Array
from sweep_tool.laws.result import Fit, restore
from sweep_tool.show.panels.marks import (
    HIGHLIGHT,
    INK,
    colours,
    dots,
    key,
    level_colours,
    log_axis,
    loss_curve,
    short,
    span,
)

_BEYOND_COMPUTE = 5  # how many times the largest run's compute a curve reaches


def loss_by_size(axes: Axes, fit: Fit, panel: panels.LossBySize) -> None:
    rows = panel.rows
    sizes, tokens = np.unique(rows.N), span(rows.D)
    for size, colour in zip(sizes, colours(len(sizes)), strict=True):
        own = rows[size == rows.N]
        loss_curve(axes, tokens, fit.predict(size, tokens), colour, label=short(size))
        dots(axes, own.D, own.loss, colour)
    log_axis(axes, "x", "D", tokens)
    title = "Runs, the law and its 95% interval"
    if panel.precision is not None:
        title = f"{fit.columns['group']} = {panel.precision}"
    axes.set(ylabel="Loss", title=title)
    key(axes, "N")


def loss_by_precision(axes: Axes, fit: Fit, panel: panels.LossByPrecision) -> None:
    rows = panel.rows
    sizes = span(rows.N)
    for group, colour in level_colours(panel.groups).items():
        own = rows[rows.arm == group]
        loss_curve(axes, sizes, fit.predict(sizes, panel.tokens, group), colour, label=group)
        dots(axes, own.N, own.loss, colour)
    log_axis(axes, "x", "N", sizes)
    axes.set(ylabel="Loss", title=f"By {fit.columns['group']}, scaled to D = {short(panel.tokens)}")
    key(axes, fit.columns["group"])


def loss_by_compute(axes: Axes, fit: Fit, panel: panels.LossByCompute) -> None:
    rows, budgets = panel.rows, _budgets(panel.rows, panel.predictions)
    dots(axes, rows.C, rows.loss, "0.45", alpha=0.6, label="runs")
    answer = fit.predict(flops=budgets)
    loss_curve(axes, answer.flops, answer, INK, label="the law")
    _finish_compute_panel(axes, budgets, panel.predictions)
    axes.legend()


def best_loss_by_compute(axes: Axes, fit: Fit, panel: panels.BestLossByCompute) -> None:
    rows, budgets = panel.rows, _budgets(panel.rows, panel.predictions)
    held = restore(fit).held_at({} if panel.predictions is None else panel.predictions.iloc[0].to_dict())
    chosen = "recipe" if fit.variables else "N and D"
    chosen += "".join(f", {name}={value}" for name, value in held.items())
    if not panel.groups:
        dots(axes, rows.C, rows.loss, "0.45", alpha=0.6, label="runs")
        _frontier(axes, fit, budgets, held, rows.assign(fitted=panel.fitted), INK, f"the law at the best {chosen}")
        _finish_compute_panel(axes, budgets, panel.predictions)
        axes.legend()
        return
    palette = level_colours(panel.groups)
    for group in panel.groups:
        own = rows.assign(fitted=panel.fitted)[rows.arm == group]
        dots(axes, own.C, own.loss, palette[group], alpha=0.6)
        _frontier(axes, fit, budgets, held, own, palette[group], group, group)
    _finish_compute_panel(axes, budgets, panel.predictions)
    axes.set_title(f"Loss at the best {chosen}")
    key(axes, fit.columns["group"])


def _budgets(rows: pd.DataFrame, predictions: pd.DataFrame | None) -> Array:
    """Return a few budgets, as each is a search, from the smallest run to beyond the runs and the predictions."""
    end = rows.C.max() * _BEYOND_COMPUTE
    if predictions is not None:
        end = max(end, predictions.flops.max() * 1.5)
    return np.geomspace(rows.C.min() / 1.15, end, 12)


def _frontier(
    axes: Axes,
    fit: Fit,
    budgets: Array,
    held: dict[str, str],
    rows: pd.DataFrame,
    colour: ColorType,
    label: str,
    group: str | None = None,
) -> None:
    try:
        answer = restore(fit).frontier(budgets, group, held)
    except SweepError:  # the law has no best size, so show it at the runs
        label = label if group else "the law"
        axes.scatter(rows.C, rows.fitted, s=14, marker="x", color=colour, linewidths=0.8, label=label)
    else:
        loss_curve(axes, answer.flops, answer, colour, label=label)


def _finish_compute_panel(axes: Axes, budgets: Array, predictions: pd.DataFrame | None) -> None:
    if predictions is not None:
        errors = [predictions.loss - predictions.low, predictions.high - predictions.loss]
        style: dict[str, Any] = {"fmt": "D", "color": HIGHLIGHT, "markersize": 4, "capsize": 2, "zorder": 4}
        axes.errorbar(predictions.flops, predictions.loss, errors, label="predicted", **style)
        if predictions.observed.notna().any():
            axes.scatter(
                predictions.flops, predictions.observed, s=22, marker="x", color="k", zorder=5, label="observed"
            )
    log_axis(axes, "x", "C", budgets)
    axes.set(ylabel="Loss", title="Loss against compute")


def loss_by_variable(axes: Axes, fit: Fit, panel: panels.LossByVariable) -> None:
    values = panel.runs.x
    is_logarithmic = values.min() > 0 and values.max() > 4 * values.min()
    x = span(values) if is_logarithmic else np.linspace(values.min(), values.max(), 60)
    loss_curve(axes, x, fit.predict(**{**panel.held, panel.name: x}), INK, label="the law")
    dots(axes, values, panel.runs.y, "0.45", alpha=0.6)
    bottom, top = axes.get_ylim()
    margin = np.ptp(panel.runs.y) / 2  # a band that is very wide at one end would flatten the runs
    if margin > 0:
        axes.set_ylim(max(bottom, panel.runs.y.min() - margin), min(top, panel.runs.y.max() + margin))
    axes.set(xlabel=panel.name, ylabel="Loss", title=f"Loss against {panel.name}")
    if is_logarithmic:
        log_axis(axes, "x", panel.name, x)
    if panel.held:
        held = ", ".join(f"{name} = {short(value)}" for name, value in panel.held.items())
        axes.set_title(textwrap.fill(f"Scaled to {held}", width=44))


def fitted_against_observed(axes: Axes, fit: Fit, panel: panels.FittedAgainstObserved) -> None:
    observed = panel.rows.loss
    dots(axes, panel.fitted, observed, INK, alpha=0.7)
    axes.axline((observed.min(), observed.min()), slope=1, color="0.4", linewidth=0.8)
    axes.set(xlabel="Fitted loss", ylabel="Observed loss", title="Runs against the law")


def residuals(axes: Axes, fit: Fit, panel: panels.Residuals) -> None:
    rows = panel.rows
    by_compute = "C" in rows and rows.C.nunique() > 1
    x = rows.C if by_compute else panel.fitted
    axes.axhspan(-100 * panel.noise, 100 * panel.noise, color=INK, alpha=0.1, linewidth=0)
    axes.axhline(0, color="0.4", linewidth=0.8)
    dots(axes, x, 100 * (rows.loss / panel.fitted - 1), INK, alpha=0.7)
    log_axis(axes, "x", "C" if by_compute else "Fitted loss", x)
    axes.set(ylabel="Observed over fitted (%)", title="Residuals")


def efficiency(axes: Axes, fit: Fit, panel: panels.Efficiency) -> None:
    positions = panel.widths or list(range(len(panel.groups)))
    errors = np.maximum([panel.best - panel.low, panel.high - panel.best], 0)
    axes.errorbar(positions, panel.best, errors, fmt="o", color=INK, markersize=4, capsize=2)
    if panel.between:
        axes.plot(panel.between.x, panel.between.y, color=INK, linewidth=1)
    if panel.widths:
        axes.set_xscale("log")
        axes.minorticks_off()
    axes.set_xticks(positions, panel.groups, rotation=0 if panel.widths else 90)
    axes.set(xlabel=fit.columns["group"], ylabel="eff", title="Efficiency of a parameter", ylim=(0, None))
