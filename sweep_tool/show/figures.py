"""The figure of a fit, for a paper. The fit's law chooses the panels, and this file lays them out."""

import math
import textwrap
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sweep_tool.errors import SweepError
from sweep_tool.laws.answers import panels
from sweep_tool.laws.result import Fit, panels_of
from sweep_tool.laws.table.compute import third_size
from sweep_tool.show.panels import losses, scores, variables
from sweep_tool.show.panels.arms import by_compute, by_size, difference, paired
from sweep_tool.show.panels.optima import best_for_budget, loss_by_rate, profiles, tuned_setting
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
}


def as_mark(target: dict[str, Any]) -> dict[str, Any]:
    """Turn a target's forecast into a row like those of `predict`."""
    of_loss = target | (target.get("of_loss") or {})
    return of_loss | {"loss": of_loss["predicted"]}


def draw(fit: Fit, path: Path | None = None, predictions: pd.DataFrame | None = None) -> Figure:
    """Draw a fit, and save the figure if a path is given. `predictions` are marked against compute."""
    if path and path.suffix.lower() not in FORMATS:
        raise SweepError(f"{path}: the name must end in {', '.join(FORMATS)}")
    if fit.confirmations:
        confirmed = pd.DataFrame(map(as_mark, fit.confirmations))
        predictions = pd.concat([predictions, confirmed], ignore_index=True)
    chosen = [_with_predictions(panel, predictions) for panel in panels_of(fit)]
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


def _with_predictions(panel: panels.Panel, predictions: pd.DataFrame | None) -> panels.Panel:
    if predictions is None or not isinstance(panel, panels.LossByCompute | panels.BestLossByCompute):
        return panel
    given = predictions.reindex(columns=["n_params", "tokens", "flops", "loss", "low", "high", "observed"])
    flops = third_size({"N": given.n_params, "D": given.tokens})["C"]
    marked = given.assign(flops=given.flops.fillna(flops)).dropna(subset=["flops", "loss"])
    return panel if marked.empty else replace(panel, predictions=marked)
