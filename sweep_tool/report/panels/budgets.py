"""Panels for the best model at each compute budget."""

import numpy as np
from matplotlib.axes import Axes

from sweep_tool.laws.answers import panels
from sweep_tool.laws.result import Fit
from sweep_tool.report.panels.marks import HIGHLIGHT, INK, colours, curve, dots, key, log_axis, scientific, span


def profiles(axes: Axes, fit: Fit, panel: panels.Profiles) -> None:
    for profile, colour in zip(panel.profiles, colours(len(panel.profiles)), strict=True):
        minimum = profile.minimum
        dots(axes, profile.runs.x, profile.runs.y, colour, label=scientific(minimum["flops"]))
        axes.plot(profile.curve.x, profile.curve.y, color=colour, linewidth=1)
        marker = "*" if minimum["bracketed"] else "x"
        axes.scatter(
            minimum["n_params"], minimum["loss"], s=55, marker=marker, color=HIGHLIGHT, zorder=4, linewidths=0.8
        )
    log_axis(axes, "x", "N", np.concatenate([profile.runs.x for profile in panel.profiles]))
    title = "IsoFLOP profiles"
    if not all(profile.minimum["bracketed"] for profile in panel.profiles):
        title += " (×: not bracketed)"
    axes.set(ylabel="Loss", title=title)
    key(axes, "FLOPs")


def best_for_budget(axes: Axes, fit: Fit, panel: panels.BestForBudget) -> None:
    answer = fit.allocate(span(panel.minima.x, beyond=3))
    best = answer[panel.column]
    factor = answer.n_params_high / answer.n_params  # at a fixed budget, D is as uncertain as N
    low, high = best / factor, best * factor
    curve(axes, answer.flops, best, low=low, high=high)
    dots(axes, panel.minima.x, panel.minima.y, INK)
    log_axis(axes, "x", "C", answer.flops)
    log_axis(axes, "y", panel.role, [*low, *high])
    axes.set_title(rf"${panel.role}^* \propto C^{{{panel.exponent:.3f}}}$", parse_math=True)
