"""The picks of `target` as they are recorded, and the clock on which they are made."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import NamedTuple

from sweep_tool.choose.history import History
from sweep_tool.choose.prediction import Forecast
from sweep_tool.choose.strategy import Choice
from sweep_tool.store import upgrade
from sweep_tool.store.files import encode

# The choices of `target`: each pick, and each prediction that is about to be confirmed.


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


# Which results the next pick may rest on, so that the picks do not depend on which run happens to end first.
#
# The picks are laid out on a clock of their own, on which each takes a time that follows from its cost. The next pick
# is
# made when a place is free on that clock. It waits for the picks that have ended there, and ignores the results of the
# others even if they are in. Where that clock is like the real one, few places stand idle.


class Span(NamedTuple):
    start: float
    end: float


class Moment(NamedTuple):
    time: float
    unseen: frozenset[int]  # the picks that have not ended by then


def duration(flops: float, *, is_tuned: bool) -> float:
    """Dear runs take longer, but less than in proportion: they use more GPUs, and start-up counts for less.

    Tuned points learn from each other while they run. So they all take one unit, which makes them go in rounds.
    """
    return 1.0 if is_tuned else flops**0.5


def moments(picks: Mapping[int, Span], parallel: int) -> Iterator[Moment]:
    """Yield each time at which the next pick could be made, earliest first. At the last, every pick has ended."""
    now = max((span.start for span in picks.values()), default=0.0)
    for time in sorted({now, *(span.end for span in picks.values() if span.end > now)}):
        unseen = frozenset(number for number, span in picks.items() if span.end > time)
        if len(unseen) < parallel:
            yield Moment(time, unseen)
