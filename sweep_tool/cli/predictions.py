"""What a sweep with a target predicts, as text and as JSON."""

from typing import Any

import click

from sweep_tool.cli.printing import plural, printable
from sweep_tool.strategies.prediction import Prediction


def prediction_json(prediction: Prediction | None) -> dict[str, Any]:
    return {"targets": [forecast.as_json() for forecast in prediction.forecasts()]} if prediction else {}


def budget_forecast_json(prediction: Prediction) -> dict[str, Any]:
    return {name: value for name, value in vars(prediction.budget_forecast()).items() if name != "warnings"}


def print_budget_forecast(prediction: Prediction | None) -> None:
    if prediction is None:
        return
    budget_forecast = prediction.budget_forecast()
    text = f"That should come to about {budget_forecast.points} of the {plural(prediction.candidates, 'candidate')}"
    if prediction.grid_flops:
        text += f", for {budget_forecast.flops:.2g} more FLOPs"
    if budget_forecast.half_width:
        text += f", and a 95% interval of about ±{budget_forecast.half_width:.1%}"
    click.echo(f"{text}.")
    if budget_forecast.flops_to_confirm:
        click.echo(
            f"Confirming the prediction then takes {budget_forecast.flops_to_confirm:.2g} FLOPs, beyond the budget."
        )
    if prediction.forecasts():
        print_prediction(prediction)


def print_prediction(prediction: Prediction | None) -> None:
    if prediction is None:
        return
    lines = [line for forecast in prediction.forecasts() for line in forecast.lines()]
    lines = lines or [("Predicted", "nothing yet; the law needs more points")]
    if verdict := prediction.best_bits():
        lines.append(("Best bits", verdict))
    spent = f"{prediction.points} of {plural(prediction.candidates, 'point')}"
    if prediction.flops is not None and prediction.grid_flops:
        spent += f" for {prediction.flops:.2g} FLOPs, {prediction.flops / prediction.grid_flops:.1%} of the full grid's"
    lines.append(("Trained", spent))
    click.echo("\n".join(["", *(f"{title:10} {printable(text)}" for title, text in lines)]))
