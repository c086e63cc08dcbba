"""The choices of `target`: each pick, and each prediction that is about to be confirmed."""

import json
from contextlib import suppress
from dataclasses import asdict

from sweep_tool.store.files import encode
from sweep_tool.strategies.history import History
from sweep_tool.strategies.prediction import Forecast
from sweep_tool.strategies.strategy import Choice


def _pick_name(place: int) -> str:
    return f"picks/pick-{place}.json"


def pick(place: int, names: list[str]) -> Choice:
    """Whoever records this place has made the pick, so `parallel` and the budget are never overshot."""
    return Choice(_pick_name(place), encode({"runs": names}))


def read_picks(history: History) -> list[list[str]]:
    """Return the names of each recorded pick's cells. A damaged record has none, but keeps its place."""
    picks: list[list[str]] = []
    while (text := history.choice(_pick_name(len(picks)))) is not None:
        picks.append([])
        with suppress(ValueError, KeyError, TypeError):
            picks[-1] = [str(name) for name in json.loads(text)["runs"]]
    return picks


def forecast_name(run_id: str) -> str:
    return f"predictions/{run_id}.json"


def forecast(run_id: str, predicted: Forecast) -> Choice:
    return Choice(forecast_name(run_id), encode(asdict(predicted) | {"is_confirmation": True}))


def read_forecast(history: History, run_id: str) -> Forecast | None:
    """Return None if there is no record, or if it is damaged."""
    with suppress(ValueError, TypeError):
        return Forecast(**json.loads(history.choice(forecast_name(run_id)) or ""))
    return None
