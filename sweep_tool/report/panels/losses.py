"""Panels for laws of the loss."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from sweep_tool.errors import SweepError
from sweep_tool.laws import panels
from sweep_tool.laws.result import Fit
from sweep_tool.report.panels.marks import INK, colours, dots, key, log_axis, loss_curve, short, span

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
    for group, colour in zip(panel.groups, colours(len(panel.groups)), strict=True):
        own = rows[rows.group == group]
        loss_curve(axes, sizes, fit.predict(sizes, panel.tokens, group), colour, label=group)
        dots(axes, own.N, own.loss, colour)
    log_axis(axes, "x", "N", sizes)
    axes.set(ylabel="Loss", title=f"Each precision, scaled to D = {short(panel.tokens)}")
    key(axes, fit.columns["group"])


def loss_by_compute(axes: Axes, fit: Fit, panel: panels.LossByCompute) -> None:
    rows = panel.rows
    dots(axes, rows.C, rows.loss, "0.45", alpha=0.6, label="runs")
    answer = fit.predict(flops=span(rows.C, beyond=_BEYOND_COMPUTE))
    loss_curve(axes, answer.flops, answer, INK, label="the law")
    _label_compute_panel(axes, rows)


def best_loss_by_compute(axes: Axes, fit: Fit, panel: panels.BestLossByCompute) -> None:
    rows = panel.rows
    dots(axes, rows.C, rows.loss, "0.45", alpha=0.6, label="runs")
    try:
        answer = fit.allocate(span(rows.C, beyond=_BEYOND_COMPUTE)[::6])  # few budgets, as each is a search
    except SweepError:  # the law has no best size, so show it at the runs
        axes.scatter(rows.C, panel.fitted, s=14, marker="x", color=INK, linewidths=0.8, label="the law")
    else:
        loss_curve(axes, answer.flops, answer, INK, label="the law at the best N and D")
    _label_compute_panel(axes, rows)


def _label_compute_panel(axes: Axes, rows: pd.DataFrame) -> None:
    log_axis(axes, "x", "C", span(rows.C, beyond=_BEYOND_COMPUTE))
    axes.set(ylabel="Loss", title="Loss against compute")
    axes.legend()


def fitted_against_observed(axes: Axes, fit: Fit, panel: panels.FittedAgainstObserved) -> None:
    observed = panel.rows.loss
    dots(axes, panel.fitted, observed, INK, alpha=0.7)
    axes.axline((observed.min(), observed.min()), slope=1, color="0.4", linewidth=0.8)
    axes.set(xlabel="Fitted loss", ylabel="Observed loss", title="Runs against the law")


def residuals(axes: Axes, fit: Fit, panel: panels.Residuals) -> None:
    rows = panel.rows
    role = "C" if "C" in rows else "loss"
    axes.axhspan(-100 * panel.noise, 100 * panel.noise, color=INK, alpha=0.1, linewidth=0)
    axes.axhline(0, color="0.4", linewidth=0.8)
    dots(axes, rows[role], 100 * (rows.loss / panel.fitted - 1), INK, alpha=0.7)
    log_axis(axes, "x", role, rows[role])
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
