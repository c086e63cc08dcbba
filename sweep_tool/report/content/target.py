"""Under `target`: the prediction, the points that were chosen, and how the interval narrowed."""

from typing import Any, TypedDict

from sweep_tool.laws.answers import wording
from sweep_tool.status.view import View


class ChosenPoint(TypedDict):
    run: str
    forecasts: list[dict[str, Any]]  # from the points up to this one; empty where the law was not refitted


class TargetContent(TypedDict):
    forecasts: list[dict[str, Any]]
    points: int
    candidates: int
    share_of_grid: float | None  # of its FLOPs
    best_bits: str | None
    recipes: list[list[str]]  # the lines of each forecast's recipe, as the terminal has them
    choices: list[ChosenPoint]


def target(view: View) -> TargetContent | None:
    prediction = view.prediction
    if prediction is None:
        return None
    share = None
    if prediction.flops is not None and prediction.grid_flops:
        share = prediction.flops / prediction.grid_flops
    return TargetContent(
        forecasts=[forecast.as_json() for forecast in prediction.forecasts()],
        points=prediction.points,
        candidates=prediction.candidates,
        share_of_grid=share,
        best_bits=prediction.best_bits(),
        recipes=[wording.of_recipe(forecast.recipe) for forecast in prediction.forecasts()],
        choices=[
            ChosenPoint(run=stage.run_id, forecasts=[forecast.as_json() for forecast in stage.forecasts])
            for stage in prediction.stages()
        ],
    )
