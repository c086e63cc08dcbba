"""Panels for learning rates and batch sizes."""

import numpy as np
from matplotlib.axes import Axes

from sweep_tool.laws.answers import panels
from sweep_tool.laws.result import Fit
from sweep_tool.report.panels.marks import HIGHLIGHT, INK, colours, curve, dots, key, log_axis, short, span


def loss_by_rate(axes: Axes, fit: Fit, panel: panels.LossByRate) -> None:
    roles = [role for role in ("N", "D") if role in panel.rows]
    points = [rows for _, rows in panel.rows.groupby(roles)]
    evenly_spread = np.linspace(0, len(points) - 1, min(len(points), panels.MAX_CURVES))
    shown = [points[round(index)] for index in evenly_spread]
    lowest = []
    for rows, colour in zip(shown, colours(len(shown)), strict=True):
        losses = rows.groupby("lr").loss.min()
        label = ", ".join(short(rows[role].iloc[0]) for role in roles)
        axes.plot(losses, "o-", color=colour, markersize=3, linewidth=1, label=label)
        axes.scatter(losses.idxmin(), losses.min(), s=55, marker="*", color=HIGHLIGHT, zorder=4, linewidths=0)
        lowest.append(losses.min())
    log_axis(axes, "x", "lr", panel.rows.lr)
    axes.set(ylabel="Loss", title="Loss against learning rate")
    _, top = axes.get_ylim()
    axes.set_ylim(min(lowest) * 0.98, min(top, max(lowest) * 1.12))  # a diverging run would flatten the rest
    key(axes, ", ".join(roles))


def tuned_setting(axes: Axes, fit: Fit, panel: panels.TunedSetting) -> None:
    x = span(panel.runs.x, beyond=3)
    answer = fit.predict(**{**panel.middle, panel.against: x})
    low, high = answer[f"{panel.column}_low"], answer[f"{panel.column}_high"]
    curve(axes, x, answer[panel.column], low=low, high=high)
    dots(axes, panel.runs.x, panel.runs.y, INK, alpha=0.6)
    log_axis(axes, "x", panel.against, x)
    log_axis(axes, "y", panel.role, [*panel.runs.y, *low, *high])
    title = rf"{panel.role} $\propto {panel.against}^{{{panel.exponent:.3f}}}$"
    if panel.scaled_to_tokens is not None:
        title += f", scaled to D = {short(panel.scaled_to_tokens)}"
    axes.set_title(title, parse_math=True)
