"""The axes, curves and dots that panels share."""

import re
from collections.abc import Callable, Iterable
from typing import Literal

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, Locator, LogLocator, MaxNLocator, NullFormatter
from matplotlib.typing import ColorType
from numpy.typing import ArrayLike, NDArray

from sweep_tool.suffixes import abbreviated

INK = "#1f4e79"
GREY = "0.4"
HIGHLIGHT = "#c0392b"
# As in page.css.
_RAMP = ("#440154", "#46327e", "#365c8d", "#277f8e", "#1fa187", "#4ac16d", "#a0c92f")
_DISTINCT = ("#1772b8", "#e67e22", "#27824a", "#c0392b", "#8e44ad", "#7f5539", "#d45ca3", "#17a5b8", "#999999")
_LABELS = {"N": "Parameters N", "D": "Tokens D", "C": "Compute C (FLOPs)", "lr": "Learning rate", "batch": "Batch size"}
_KEY_ROWS = 19  # a key with this many entries gets another column


def scientific(value: float) -> str:
    """Write a number with three digits and the shortest exponent, as in 1.5e21."""
    return f"{value:.3g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def short(value: float) -> str:
    """Write a number with a suffix, as in 1.3B, if it has one."""
    return abbreviated(value) or scientific(value)


def colours(count: int) -> list[ColorType]:
    return list(matplotlib.colormaps["viridis"](np.linspace(0.05, 0.85, count)))


def distinct_colours(count: int) -> list[ColorType]:
    """Return colours for things that have no order."""
    tab20 = matplotlib.colormaps["tab20"]
    dark_first = [tab20(index) for index in (*range(0, 20, 2), *range(1, 20, 2))]
    return [dark_first[index % 20] for index in range(count)]


def level_colours(levels: Iterable[str]) -> dict[str, ColorType]:
    """Give each arm or precision the same colour in every panel, and in the report's own plots."""
    ordered = sorted(set(levels), key=lambda level: [_as_number(part) for part in re.split(r"(\d+)", level.lower())])
    if all(re.fullmatch(r"[\d.]+", level) for level in ordered):
        ordered.sort(key=float)
        steps = np.linspace(0, len(_RAMP) - 1, len(ordered)).round().astype(int)
        ramp = [_RAMP[step] for step in steps] if len(ordered) <= len(_RAMP) else colours(len(ordered))
        return dict(zip(ordered, ramp, strict=True))
    palette = list(_DISTINCT) if len(ordered) <= len(_DISTINCT) else distinct_colours(len(ordered))
    return dict(zip(ordered, palette, strict=False))


def _as_number(part: str) -> int | str:
    return int(part) if part.isdecimal() else part


def span(values: ArrayLike, *, beyond: float = 1.3) -> NDArray[np.float64]:
    """Return where to evaluate a curve: from just below the values to `beyond` times the largest."""
    return np.geomspace(np.min(values) / 1.15, np.max(values) * beyond, 60)


def log_axis(axes: Axes, side: Literal["x", "y"], role: str, values: ArrayLike) -> None:
    """Make one axis logarithmic, with the role's label and with ticks that suit the values."""
    axes.set(**{f"{side}scale": "log", f"{side}label": _LABELS.get(role, role)})
    axis = axes.xaxis if side == "x" else axes.yaxis
    write: Callable[[float], str] = scientific if role == "C" else short
    axis.set_major_locator(_ticks(decades=np.log10(np.max(values) / np.min(values))))
    axis.set_major_formatter(FuncFormatter(lambda value, _: write(value)))
    axis.set_minor_formatter(NullFormatter())


def _ticks(decades: float) -> Locator:
    if decades > 2.4:
        return LogLocator(subs=(1,), numticks=7)
    if decades > 1.4:
        return LogLocator(subs=(1, 3), numticks=30)
    if decades > 0.5:
        return LogLocator(subs=(1, 2, 5), numticks=30)
    return MaxNLocator(5)  # so narrow a range is nearly linear


def key(axes: Axes, title: str) -> None:
    """Put the key beside the axes, where it hides no curve."""
    _, labels = axes.get_legend_handles_labels()
    axes.legend(
        title=title,
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        ncols=1 + len(labels) // _KEY_ROWS,
        handlelength=1,
        labelspacing=0.25,
    )


def curve(
    axes: Axes,
    x: ArrayLike,
    y: ArrayLike,
    *,
    low: ArrayLike,
    high: ArrayLike,
    colour: ColorType = INK,
    label: str | None = None,
) -> None:
    """Draw a curve within its interval."""
    axes.plot(x, y, color=colour, linewidth=1.2, label=label)
    axes.fill_between(x, low, high, color=colour, alpha=0.14, linewidth=0)


def loss_curve(axes: Axes, x: ArrayLike, answer: pd.DataFrame, colour: ColorType, label: str) -> None:
    """Draw the loss that `predict` or `allocate` answered."""
    curve(axes, x, answer.loss, low=answer.low, high=answer.high, colour=colour, label=label)


def dots(
    axes: Axes, x: ArrayLike, y: ArrayLike, colour: ColorType, *, alpha: float | None = None, label: str | None = None
) -> None:
    axes.scatter(x, y, s=14, color=colour, linewidths=0, zorder=3, alpha=alpha, label=label)
