"""The figure of a fit, for a paper. The fit's law chooses the panels, and this file lays them out."""

import math
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sweep_tool.errors import SweepError
from sweep_tool.laws.answers import panels
from sweep_tool.laws.illustrating import panels_of
from sweep_tool.laws.result import Fit
from sweep_tool.laws.table.compute import third_size
from sweep_tool.show.panels import losses, scores, variables
from sweep_tool.show.panels.arms import by_compute, by_size, difference, paired
from sweep_tool.show.panels.optima import best_for_budget, loss_by_rate, profiles, tuned_setting
from sweep_tool.show.panels.scale import BestByScale, best_by_scale, draw_best_by_scale
from sweep_tool.show.paper import formula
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
_DRAWERS: dict[type[panels.Panel], Callable[[Axes, Fit, Any], None]] = {
    panels.LossBySize: losses.loss_by_size,
    panels.LossByPrecision: losses.loss_by_precision,
    panels.LossByCompute: losses.loss_by_compute,
    panels.BestLossByCompute: losses.best_loss_by_compute,
    panels.FittedAgainstObserved: losses.fitted_against_observed,
    panels.LossByVariable: losses.loss_by_variable,
    panels.EffectOfVariable: variables.effect,
    panels.PairedDifferences: paired,
    panels.DifferenceByCompute: difference,
    panels.MultipliersBySize: by_size,
    panels.MultipliersByCompute: by_compute,
    panels.ScoreByLoss: scores.by_loss,
    panels.ScoreByCompute: scores.by_compute,
    panels.Residuals: losses.residuals,
    panels.Efficiency: losses.efficiency,
    panels.Profiles: profiles,
    panels.BestForBudget: best_for_budget,
    panels.LossByRate: loss_by_rate,
    panels.TunedSetting: tuned_setting,
    BestByScale: draw_best_by_scale,
}
_AT_THE_SIZES_RUN = (panels.EffectOfVariable, panels.Residuals)  # these follow the panels that lead to the target


def as_mark(target: dict[str, Any]) -> dict[str, Any]:
    """Turn a target's forecast into a row like those of `predict`."""
    of_loss = target | (target.get("of_loss") or {})
    recipe = target.get("recipe") or {}
    return recipe | of_loss | {"loss": of_loss["predicted"]}


def draw(fit: Fit, path: Path | None = None, predictions: pd.DataFrame | None = None) -> Figure:
    """Draw a fit, and save the figure if a path is given. `predictions` are marked against compute."""
    if path and path.suffix.lower() not in FORMATS:
        raise SweepError(f"{path}: the name must end in {', '.join(FORMATS)}")
    chosen = _panels(fit, predictions)
    across = 2 if len(chosen) == 4 else min(3, len(chosen))
    down = math.ceil(len(chosen) / across)
    with matplotlib.rc_context(_STYLE):
        figure = Figure((4.4 * across, 3.1 * down + 0.5), layout="constrained")
        for number, row in enumerate(figure.subfigures(down, squeeze=False).flat):
            own = chosen[number * across : (number + 1) * across]  # a short last row is widened, and leaves no gap
            for axes, panel in zip(row.subplots(1, len(own), squeeze=False).flat, own, strict=True):
                _DRAWERS[type(panel)](axes, fit, panel)
        if fit.comparison:
            figure.suptitle(textwrap.fill(fit.comparison["verdict"], width=55 * across), fontsize=10)
        else:
            figure.suptitle(f"${formula(fit.formula)}$", fontsize=13, parse_math=True)
        if path:
            write_whole(path, lambda draft: figure.savefig(draft, dpi=200))
    return figure


def draw_each(fit: Fit, predictions: pd.DataFrame | None = None) -> Iterator[Figure]:
    """Draw each panel as a figure of its own, small enough to be read on a phone."""
    with matplotlib.rc_context(_STYLE | {"legend.fontsize": 8.5, "legend.title_fontsize": 8.5, "axes.titlesize": 9.5}):
        for panel in _panels(fit, predictions):
            figure = Figure((4, 3.1), layout="constrained")
            _DRAWERS[type(panel)](figure.subplots(), fit, panel)
            yield figure


def _panels(fit: Fit, predictions: pd.DataFrame | None) -> list[panels.Panel]:
    if fit.confirmations:
        confirmed = pd.DataFrame(map(as_mark, fit.confirmations))
        predictions = pd.concat([predictions, confirmed], ignore_index=True)
    chosen = [_with_predictions(panel, predictions) for panel in panels_of(fit)]
    at_one_size = (place for place, panel in enumerate(chosen) if isinstance(panel, _AT_THE_SIZES_RUN))
    place = next(at_one_size, len(chosen))
    return [*chosen[:place], *best_by_scale(fit, predictions), *chosen[place:]]


def _with_predictions(panel: panels.Panel, predictions: pd.DataFrame | None) -> panels.Panel:
    if predictions is None or not isinstance(panel, panels.LossByCompute | panels.BestLossByCompute):
        return panel
    needed = ["n_params", "tokens", "flops", "loss", "low", "high", "observed"]
    given = predictions.reindex(columns=predictions.columns.union(needed, sort=False))
    flops = third_size({"N": given.n_params, "D": given.tokens})["C"]
    marked = given.assign(flops=given.flops.fillna(flops)).dropna(subset=["flops", "loss"])
    return panel if marked.empty else replace(panel, predictions=marked)
