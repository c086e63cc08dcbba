"""The rate and batch size of a target's recipe, where each point was tuned and the law reads only its best run."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from sweep_tool.choose.prediction import Forecast
from sweep_tool.laws.answers.best_rates import Hyperparameters
from sweep_tool.laws.catalogue import TUNING
from sweep_tool.laws.estimate import Estimate


def with_tuned_settings(forecast: Forecast, laws: Mapping[str, Estimate]) -> Forecast:
    """Add them from the law of the forecast's arm, as `allocate` does. Without arms, that law's name is empty."""
    law = laws.get(forecast.group or "")
    if law is None or not (forecast.n_params and forecast.tokens):
        return forecast
    sizes = {"n_params": forecast.n_params, "tokens": forecast.tokens}
    recipe = {"notes": "", "limited_by": []} | forecast.recipe
    (tuned,) = Hyperparameters(TUNING, law).added_to(pd.DataFrame([recipe | sizes])).to_dict("records")
    return replace(forecast, recipe=recipe | {str(name): value for name, value in tuned.items() if name not in sizes})
