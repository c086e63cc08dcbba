"""Panels of best values: the size for each budget, and the learning rate for each size."""

import numpy as np
from matplotlib.axes import Axes

from sweep_tool.laws.answers import panels
from sweep_tool.laws.result import Fit
from sweep_tool.show.panels.marks import HIGHLIGHT, INK, colours, curve, dots, key, log_axis, scientific, short, span

# Panels for the best model at each compute budget.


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


# Panels for learning rates and batch sizes.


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
    only = f"\nOnly {fit.columns['group']} = {panel.arm}" if panel.arm else ""
    axes.set(ylabel="Loss", title=f"The best rate (★) at each size{only}")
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
