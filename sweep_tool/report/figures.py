"""The figure of a fit, for a paper. The fit's law chooses the panels, and this file lays them out."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sweep_tool.errors import SweepError
from sweep_tool.laws import panels
from sweep_tool.laws.result import Fit, panels_of
from sweep_tool.report.panels import budgets, losses, tuning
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
    panels.Residuals: losses.residuals,
    panels.Efficiency: losses.efficiency,
    panels.Profiles: budgets.profiles,
    panels.BestForBudget: budgets.best_for_budget,
    panels.LossByRate: tuning.loss_by_rate,
    panels.TunedSetting: tuning.tuned_setting,
}


def draw(fit: Fit, path: Path | None = None) -> Figure:
    """Draw a fit, and save the figure if a path is given."""
    if path and path.suffix.lower() not in FORMATS:
        raise SweepError(f"{path}: the name must end in {', '.join(FORMATS)}")
    chosen = panels_of(fit)
    across = 2 if len(chosen) == 4 else min(3, len(chosen))
    down = math.ceil(len(chosen) / across)
    with matplotlib.rc_context(_STYLE):
        figure = Figure((4.4 * across, 3.1 * down + 0.3), layout="constrained")
        for number, panel in enumerate(chosen, 1):
            _DRAWERS[type(panel)](figure.add_subplot(down, across, number), fit, panel)
        figure.suptitle(fit.formula, fontsize=10)
        if path:
            write_whole(path, lambda draft: figure.savefig(draft, dpi=200))
    return figure
