"""Panels for the effect of each variable."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.typing import ColorType

from sweep_tool.laws.answers import panels
from sweep_tool.laws.result import Fit
from sweep_tool.show.panels.marks import HIGHLIGHT, INK, curve, distinct_colours, key, log_axis, short

_MANY_RUNS = 300


def effect(axes: Axes, fit: Fit, panel: panels.EffectOfVariable) -> None:
    if len(panel.curves) > 1:
        _sources(axes, panel)
    elif panel.curves[0].law.x.dtype.kind == "U":
        _levels(axes, panel.curves[0])
    else:
        _number(axes, fit, panel.curves[0])
    held = {role: short(value) for role, value in panel.sizes.items()} | panel.levels
    at = ", ".join(f"{name}={value}" for name, value in held.items())
    title = f"At the largest run: {at}" if panel.sizes else f"Loss against {panel.name}" + (at and f", at {at}")
    axes.set(ylabel="Loss", title=textwrap.fill(title, width=44))


def _number(axes: Axes, fit: Fit, shown: panels.EffectCurve) -> None:
    x = shown.law.x
    curve(axes, x, shown.law.y, low=shown.low, high=shown.high, label="the law, with its 95% band")
    _runs(axes, shown.runs.x, shown)
    _best(axes, shown.best, HIGHLIGHT, label=f"best at this size: {short(shown.best.x[0])}")
    axes.set_xlabel(shown.name)
    if x.min() > 0 and x.max() > 4 * x.min():
        log_axis(axes, "x", shown.name, x)
    for each in fit.variables:
        if each["name"] == shown.name and each["low"] < each["high"]:
            ends = np.clip([each["low"], each["high"]], x.min(), x.max())
            axes.axvspan(*ends, color=HIGHLIGHT, alpha=0.12, linewidth=0, label="where the best may lie")
    lowest, highest = np.quantile(np.concatenate([shown.law.y, shown.runs.y]), [0.005, 0.995])
    margin = max(highest - lowest, 0.01 * lowest) / 2  # a band that is very wide at one end would flatten the curve
    axes.set_ylim(max(axes.get_ylim()[0], lowest - margin), min(axes.get_ylim()[1], highest + margin))
    axes.legend()


def _levels(axes: Axes, shown: panels.EffectCurve) -> None:
    levels = list(shown.law.x)
    errors = [shown.law.y - shown.low, shown.high - shown.law.y]
    axes.errorbar(range(len(levels)), shown.law.y, errors, fmt="o", color=INK, markersize=4, capsize=2, zorder=4)
    _runs(axes, np.array([levels.index(level) + 0.12 for level in shown.runs.x]), shown)
    best = panels.Series(np.array([levels.index(shown.best.x[0])]), shown.best.y)
    _best(axes, best, HIGHLIGHT, label=f"best at this size: {shown.best.x[0]}")
    axes.set_xticks(range(len(levels)), levels, rotation=90 if len(levels) > 5 else 0)
    axes.set(xlabel=shown.name, xlim=(-0.5, len(levels) - 0.5))
    axes.legend()


def _sources(axes: Axes, panel: panels.EffectOfVariable) -> None:
    """Draw the sources with the largest shares in the best mixture."""
    largest = sorted(panel.curves, key=lambda shown: -shown.best.x[0])[: panels.MAX_CURVES]
    for shown, colour in zip(largest, distinct_colours(len(largest)), strict=True):
        label = f"{shown.name}: {shown.best.x[0]:.0%}"
        axes.plot(shown.law.x, shown.law.y, color=colour, linewidth=1.2, label=label)
        axes.fill_between(shown.law.x, shown.low, shown.high, color=colour, alpha=0.08, linewidth=0)
        _best(axes, shown.best, colour)
    axes.set_xlabel("A source's share, with the others in proportion")
    key(axes, "best mixture")


def _runs(axes: Axes, x: np.ndarray, shown: panels.EffectCurve) -> None:
    size, alpha = (5, 0.25) if len(x) > _MANY_RUNS else (14, 0.6)
    axes.scatter(x, shown.runs.y, s=size, color="0.45", alpha=alpha, linewidths=0, label="runs, moved along the law")


def _best(axes: Axes, best: panels.Series, colour: ColorType, label: str | None = None) -> None:
    axes.scatter(best.x, best.y, s=80, marker="*", color=colour, zorder=5, linewidths=0, label=label)
