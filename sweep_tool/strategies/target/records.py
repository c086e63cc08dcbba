"""The choices of `target`: each pick, and each prediction that is about to be confirmed."""

import json
from contextlib import suppress
from dataclasses import asdict
from typing import NamedTuple

from sweep_tool.store import upgrade
from sweep_tool.store.files import encode
from sweep_tool.strategies.history import History
from sweep_tool.strategies.prediction import Forecast
from sweep_tool.strategies.strategy import Choice


class Pick(NamedTuple):
    names: list[str]  # of its cells
    start: float  # on the clock of `schedule.py`


def _pick_name(place: int) -> str:
    return f"picks/pick-{place}.json"


def pick(place: int, made: Pick) -> Choice:
    """Whoever records this place has made the pick, so `parallel` and the budget are never overshot."""
    return Choice(_pick_name(place), encode({"runs": made.names, "start": made.start}))


def read_picks(history: History) -> list[Pick]:
    """A damaged record has no names, but keeps its place."""
    picks: list[Pick] = []
    while (text := history.choice(_pick_name(len(picks)))) is not None:
        picks.append(Pick([], 0.0))
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            record = upgrade.pick(json.loads(text))
            picks[-1] = Pick([str(name) for name in record["runs"]], float(record["start"]))
    return picks


def forecast_name(run_id: str) -> str:
    return f"predictions/{run_id}.json"


def forecast(run_id: str, predicted: Forecast) -> Choice:
    fields = {name: value for name, value in asdict(predicted).items() if name != "scores"}  # which follow from it
    return Choice(forecast_name(run_id), encode(fields | {"is_confirmation": True}))


def read_forecast(history: History, run_id: str) -> Forecast | None:
    """Return None if there is no record, or if it is damaged."""
    with suppress(ValueError, TypeError):
        return Forecast(**json.loads(history.choice(forecast_name(run_id)) or ""))
    return None
