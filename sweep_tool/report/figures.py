"""Figures of a fit, for a paper."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from sweep_tool.errors import SweepError
from sweep_tool.laws import answers
from sweep_tool.laws.builtin import BuiltIn, in_order
from sweep_tool.laws.isoflop import profile
from sweep_tool.laws.result import Fit
from sweep_tool.suffixes import abbreviated
from sweep_tool.text import write_whole

FORMATS = (".png", ".pdf", ".svg")
_STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "legend.title_fontsize": 7.5,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "text.parse_math": False,  # a column's name may hold a $
}
_LABELS = {"N": "Parameters N", "D": "Tokens D", "C": "Compute C (FLOPs)", "lr": "Learning rate", "batch": "Batch size"}
_INK = "#1f4e79"
_MAX_CURVES = 8


def short(value: float, suffixes: bool = True) -> str:
    if suffixes and (text := abbreviated(value)):
        return text
    return f"{value:.3g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def _colours(count: int) -> Any:
    return matplotlib.colormaps["viridis"](np.linspace(0.05, 0.85, count))


def _log_axis(axes: Axes, side: str, part: str, values: Any, label: str | None = None) -> None:
    axes.set(**{f"{side}scale": "log", f"{side}label": label or _LABELS.get(part, part)})
    axis, decades = getattr(axes, f"{side}axis"), np.log10(np.max(values) / np.min(values))
    marks = (
        (1,)
        if decades > 2.4
        else (1, 3)
        if decades > 1.4
        else (1, 2, 5)
        if decades > 0.5
        else list(np.arange(1, 10, 0.5))
    )
    axis.set_major_locator(LogLocator(subs=marks, numticks=7 if decades > 2.4 else 30))
    axis.set_major_formatter(FuncFormatter(lambda value, _: short(value, part != "C")))
    axis.set_minor_formatter(NullFormatter())


def _key(axes: Axes, title: str) -> None:
    """Beside the axes, where it hides no curve."""
    entries = len(axes.get_legend_handles_labels()[0])
    axes.legend(
        title=title,
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        ncols=1 + entries // 19,
        handlelength=1,
        labelspacing=0.25,
    )


def _span(values: Any, beyond: float = 1.3) -> Any:
    return np.geomspace(np.min(values) / 1.15, np.max(values) * beyond, 60)


def _curve(
    axes: Axes,
    x: Any,
    answer: pd.DataFrame,
    colour: Any,
    names: tuple[str, str, str] = ("loss", "low", "high"),
    label: str | None = None,
) -> None:
    axes.plot(x, answer[names[0]], color=colour, linewidth=1.2, label=label)
    axes.fill_between(x, answer[names[1]], answer[names[2]], color=colour, alpha=0.14, linewidth=0)


def _dots(axes: Axes, x: Any, y: Any, colour: Any, **options: Any) -> None:
    axes.scatter(x, y, s=14, color=colour, linewidths=0, zorder=3, **options)


def _fitted(fit: Fit, rows: pd.DataFrame) -> Any:
    return answers.law_of(fit).predict(answers.best_of(fit), rows)[0]


def _groups(fit: Fit, rows: pd.DataFrame) -> list[str]:
    return sorted(in_order(rows.group), key=lambda group: fit._details["bits"].get(group, np.inf))


def _loss_by_size(axes: Axes, fit: Fit, rows: pd.DataFrame) -> None:
    """A curve for each size, at the reference precision."""
    title = "Runs, the law and its 95% interval"
    if "group" in rows:
        rows, title = (
            rows[rows.group == fit._details["reference"]],
            f"{fit.columns['group']} = {fit._details['reference']}",
        )
    sizes = np.unique(rows.N)
    for size, colour in zip(sizes, _colours(len(sizes)), strict=True):
        own, tokens = rows[size == rows.N], _span(rows.D)
        _curve(axes, tokens, fit.predict(size, tokens), colour, label=short(size))
        _dots(axes, own.D, own.loss, colour)
    _log_axis(axes, "x", "D", _span(rows.D))
    axes.set(ylabel="Loss", title=title)
    _key(axes, "N")


def _loss_by_precision(axes: Axes, fit: Fit, rows: pd.DataFrame) -> None:
    """Runs at other budgets are moved along the law to one, so that each precision has one curve."""
    tokens = float(rows.D.max())
    moved = rows.loss * _fitted(fit, rows.assign(D=tokens)) / _fitted(fit, rows)
    groups = _groups(fit, rows)
    for group, colour in zip(groups, _colours(len(groups)), strict=True):
        _curve(axes, _span(rows.N), fit.predict(_span(rows.N), tokens, group), colour, label=group)
        _dots(axes, rows.N[rows.group == group], moved[rows.group == group], colour)
    _log_axis(axes, "x", "N", _span(rows.N))
    axes.set(ylabel="Loss", title=f"Each precision, scaled to D = {short(tokens)}")
    _key(axes, fit.columns["group"])


def _loss_by_compute(axes: Axes, fit: Fit, rows: pd.DataFrame) -> None:
    flops = _span(rows.C, beyond=5)
    _dots(axes, rows.C, rows.loss, "0.45", alpha=0.6, label="runs")
    try:
        answer = fit.predict(flops=flops) if fit.law == "power" else fit.allocate(flops[::6])
        _curve(
            axes, answer.flops, answer, _INK, label="the law" if fit.law == "power" else "the law at the best N and D"
        )
    except SweepError:  # it has no best size
        axes.scatter(rows.C, _fitted(fit, rows), s=14, marker="x", color=_INK, linewidths=0.8, label="the law")
    _log_axis(axes, "x", "C", flops)
    axes.set(ylabel="Loss", title="Loss against compute")
    axes.legend()


def _fitted_against_observed(axes: Axes, fit: Fit, rows: pd.DataFrame) -> None:
    _dots(axes, _fitted(fit, rows), rows.loss, _INK, alpha=0.7)
    axes.axline((rows.loss.min(), rows.loss.min()), slope=1, color="0.4", linewidth=0.8)
    axes.set(xlabel="Fitted loss", ylabel="Observed loss", title="Runs against the law")


def _residuals(axes: Axes, fit: Fit, rows: pd.DataFrame) -> None:
    part = "C" if "C" in rows else "loss"
    noise = 100 * fit._details["noise"]
    axes.axhspan(-noise, noise, color=_INK, alpha=0.1, linewidth=0)
    axes.axhline(0, color="0.4", linewidth=0.8)
    _dots(axes, rows[part], 100 * (rows.loss / _fitted(fit, rows) - 1), _INK, alpha=0.7)
    _log_axis(axes, "x", part, rows[part])
    axes.set(ylabel="Observed over fitted (%)", title="Residuals")


def _efficiency(axes: Axes, fit: Fit, rows: pd.DataFrame) -> None:
    law, widths = answers.law_of(fit), fit._details["bits"]
    assert isinstance(law, BuiltIn)
    groups = _groups(fit, rows)
    by_width = len(set(widths.values())) == len(groups)
    x = [widths[group] for group in groups] if by_width else range(len(groups))
    best = law.efficiency(answers.best_of(fit), groups)[0]
    low, high = np.quantile(law.efficiency(answers.draws_of(fit), groups), [0.025, 0.975], axis=0)
    axes.errorbar(x, best, np.maximum([best - low, high - best], 0), fmt="o", color=_INK, markersize=4, capsize=2)
    if fit.law == "precision-smooth":
        between = np.geomspace(min(x), max(x), 60)
        axes.plot(between, law.efficiency(answers.best_of(fit), list(map(str, between)))[0], color=_INK, linewidth=1)
    if by_width:
        axes.set_xscale("log")
        axes.minorticks_off()
    axes.set_xticks(list(x), groups, rotation=0 if by_width else 90)
    axes.set(xlabel=fit.columns["group"], ylabel="eff", title="Efficiency of a parameter", ylim=(0, None))


def _profiles(axes: Axes, fit: Fit, rows: pd.DataFrame) -> None:
    everything, minima = pd.DataFrame(fit._details["all_rows"]), pd.DataFrame(fit._details["minima"])
    for (_, minimum), colour in zip(minima.iterrows(), _colours(len(minima)), strict=True):
        own = everything[minimum.flops == everything.C].groupby("N").loss.mean()
        _dots(axes, own.index, own, colour, label=short(minimum.flops, False))
        axes.plot(
            *(profile(own.index.to_numpy(), own.to_numpy()) if len(own) > 2 else (own.index, own)),
            color=colour,
            linewidth=1,
        )
        axes.scatter(
            minimum.n_params,
            minimum.loss,
            s=55,
            marker="*" if minimum.bracketed else "x",
            color="#c0392b",
            zorder=4,
            linewidths=0.8,
        )
    _log_axis(axes, "x", "N", everything.N)
    axes.set(
        ylabel="Loss", title="IsoFLOP profiles (×: not bracketed)" if not minima.bracketed.all() else "IsoFLOP profiles"
    )
    _key(axes, "FLOPs")


def _optima(part: str) -> Callable[[Axes, Fit, pd.DataFrame], None]:
    name, exponent = {"N": ("n_params", "a"), "D": ("tokens", "b")}[part]

    def draw(axes: Axes, fit: Fit, rows: pd.DataFrame) -> None:
        minima = pd.DataFrame(fit._details["minima"]).query("bracketed")
        answer = fit.allocate(_span(minima.flops, beyond=3))
        ratio = answer.n_params_high / answer.n_params
        _curve(
            axes,
            answer.flops,
            answer.assign(low=answer[name] / ratio, high=answer[name] * ratio),
            _INK,
            (name, "low", "high"),
        )
        _dots(axes, minima.flops, minima[name], _INK)
        _log_axis(axes, "x", "C", answer.flops)
        _log_axis(axes, "y", part, [*answer[name] / ratio, *answer[name] * ratio])
        axes.set_title(f"{part}* ∝ C^{fit.params[exponent]:.3f}")

    return draw


def _loss_by_rate(axes: Axes, fit: Fit, rows: pd.DataFrame) -> None:
    everything = pd.DataFrame(fit._details["all_rows"])
    if "group" in everything:
        everything = everything[everything.group == fit._details["reference"]]
    parts = [part for part in ("N", "D") if part in everything]
    points = [group for _, group in everything.groupby(parts)]
    points = [points[round(index)] for index in np.linspace(0, len(points) - 1, min(len(points), _MAX_CURVES))]
    lowest = []
    for own, colour in zip(points, _colours(len(points)), strict=True):
        losses = own.groupby("lr").loss.min()
        axes.plot(
            losses, "o-", color=colour, markersize=3, linewidth=1, label=", ".join(short(own[p].iloc[0]) for p in parts)
        )
        axes.scatter(losses.idxmin(), losses.min(), s=55, marker="*", color="#c0392b", zorder=4, linewidths=0)
        lowest.append(losses.min())
    _log_axis(axes, "x", "lr", everything.lr)
    axes.set(ylabel="Loss", title="Loss against learning rate")
    axes.set_ylim(
        min(lowest) * 0.98, min(axes.get_ylim()[1], max(lowest) * 1.12)
    )  # a diverging run would flatten the rest
    _key(axes, ", ".join(parts))


def _setting(output: str) -> Callable[[Axes, Fit, pd.DataFrame], None]:
    def draw(axes: Axes, fit: Fit, rows: pd.DataFrame) -> None:
        """Against its first input, with the runs moved along the law to the middle of the other."""
        part = next(part for part in "ND" if f"{output}_{part}" in fit.params)
        middle = {other: float(np.exp(np.log(rows[other]).mean())) for other in "ND" if other in rows}
        moved, title = rows[output], f"{output} ∝ {part}^{fit.params[f'{output}_{part}']:.3f}"
        if part == "N" and f"{output}_D" in fit.params:
            moved = moved * (middle["D"] / rows.D) ** fit.params[f"{output}_D"]
            title += f", scaled to D = {short(middle['D'])}"
        x, name = _span(rows[part], beyond=3), output.replace("batch", "batch_size")
        answer = fit.predict(**middle | {part: x})
        _curve(axes, x, answer, _INK, (name, f"{name}_low", f"{name}_high"))
        _dots(axes, rows[part], moved, _INK, alpha=0.6)
        _log_axis(axes, "x", part, x)
        _log_axis(axes, "y", output, [*moved, *answer[f"{name}_low"], *answer[f"{name}_high"]])
        axes.set_title(title)

    return draw


def _panels(fit: Fit, rows: pd.DataFrame) -> list[Callable[[Axes, Fit, pd.DataFrame], None]]:
    if fit.law == "isoflop":
        return [_profiles, _optima("N"), _optima("D")]
    if fit.law == "hyperparameters":
        return [_loss_by_rate, *(_setting(output) for output in fit._details["noise"])]
    inputs = set(answers.law_of(fit).inputs)
    panels: list[Callable[[Axes, Fit, pd.DataFrame], None]] = []
    if inputs - {"group"} == {"N", "D"} and rows.N.nunique() <= _MAX_CURVES:
        panels.append(_loss_by_size)
    if "group" in inputs:
        panels += [_loss_by_precision, _efficiency]
    else:
        panels.append(_loss_by_compute if inputs in ({"C"}, {"N", "D"}) else _fitted_against_observed)
    panels.append(_residuals)
    if (
        any(reason.startswith(("not the best learning", "not the best of")) for reason in fit.left_out)
        and "lr" in rows
        and "N" in rows
    ):
        panels.append(_loss_by_rate)
    return panels


def draw(fit: Fit, path: Path | None = None) -> Figure:
    if path and path.suffix.lower() not in FORMATS:
        raise SweepError(f"{path}: the name must end in {', '.join(FORMATS)}")
    rows = pd.DataFrame(fit._details["rows"])
    panels = _panels(fit, rows)
    across = 2 if len(panels) == 4 else min(3, len(panels))
    down = -(-len(panels) // across)
    with matplotlib.rc_context(_STYLE):
        figure = Figure((4.4 * across, 3.1 * down + 0.3), layout="constrained")
        for number, panel in enumerate(panels, 1):
            panel(figure.add_subplot(down, across, number), fit, rows)
        figure.suptitle(fit.formula, fontsize=10)
        if path:
            write_whole(path, lambda draft: figure.savefig(draft, dpi=200))
    return figure
