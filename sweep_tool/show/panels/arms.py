"""Panels for a comparison of arms."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.typing import ColorType

from sweep_tool.laws.answers import panels
from sweep_tool.laws.answers.panels import Comparison
from sweep_tool.laws.result import Fit
from sweep_tool.show.panels.marks import GREY, curve, dots, key, level_colours, log_axis, span


def _colours(comparison: Comparison) -> dict[str, ColorType]:
    return level_colours([comparison["reference"], *(entry["recipe"] for entry in comparison["by_compute"])])


def paired(axes: Axes, fit: Fit, panel: panels.PairedDifferences) -> None:
    comparison = panel.comparison
    entries = sorted(comparison["paired"], key=lambda entry: -entry["difference"])
    for place, entry in enumerate(entries):
        width = None if entry["high"] is None else entry["high"] - entry["difference"]
        colour = _colours(comparison)[entry["recipe"]]
        axes.errorbar(entry["difference"], place, xerr=width, fmt="o", color=colour, markersize=4, capsize=2)
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.set_yticks(range(len(entries)), [f"{entry['recipe']} ({entry['pairs']})" for entry in entries])
    axes.locator_params(axis="x", nbins=5)
    axes.set(
        xlabel=f"Loss minus that of {comparison['reference']}",
        ylabel=f"{comparison['column']} (pairs)",
        ylim=(-0.7, len(entries) - 0.3),
        title="At matched settings",
    )


def by_size(axes: Axes, fit: Fit, panel: panels.MultipliersBySize) -> None:
    entries = pd.DataFrame(panel.comparison["by_size"])
    for arm, own in entries.groupby("recipe"):
        errors = [own.multiplier - own.low, own.high - own.multiplier]
        colour = _colours(panel.comparison)[str(arm)]
        axes.errorbar(
            own.n_params,
            own.multiplier,
            errors,
            fmt="o-",
            color=colour,
            markersize=3,
            linewidth=1,
            capsize=2,
            label=arm,
        )
    log_axis(axes, "x", "N", span(entries.n_params))
    _label(axes, panel.comparison, "Tokens", "at each size")


def by_compute(axes: Axes, fit: Fit, panel: panels.MultipliersByCompute) -> None:
    entries = pd.DataFrame(panel.comparison["by_compute"])
    for arm, own in entries.groupby("recipe"):
        colour = _colours(panel.comparison)[str(arm)]
        curve(axes, own.flops, own.multiplier, low=own.low, high=own.high, colour=colour, label=str(arm))
    log_axis(axes, "x", "C", entries.flops)
    _label(axes, panel.comparison, "Compute", "at the best N and D")


def _label(axes: Axes, comparison: Comparison, resource: str, where: str) -> None:
    axes.axhline(1, color=GREY, linewidth=0.8)
    axes.set(
        ylabel=f"{resource} that {comparison['reference']} needs (×)", title=f"Gain in {resource.lower()}, {where}"
    )
    key(axes, comparison["column"])


def difference(axes: Axes, fit: Fit, panel: panels.DifferenceByCompute) -> None:
    comparison = panel.comparison
    for arm, own in panel.curves.groupby("arm"):
        colour, pairs = _colours(comparison)[str(arm)], panel.pairs[panel.pairs.arm == arm]
        curve(
            axes, own.flops, 100 * own.difference, low=100 * own.low, high=100 * own.high, colour=colour, label=str(arm)
        )
        dots(axes, pairs.flops, 100 * pairs.difference, colour)
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.axvline(comparison["at"]["flops"], color=GREY, linewidth=0.8, linestyle="--")
    log_axis(axes, "x", "C", panel.curves.flops)
    axes.set(ylabel=f"Loss against {comparison['reference']} (%)", title="Difference; verdict at the dashed line")
    key(axes, comparison["column"])
