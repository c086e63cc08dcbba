"""The runs that are going on, each with its forecast and the curve that was expected of it."""

from typing import TypedDict

import numpy as np

from sweep_tool.frames.outlooks import Outlook, Outlooks
from sweep_tool.status.rows import Row
from sweep_tool.status.view import View


class Expected(TypedDict):
    signal: str  # the metric whose curve this is
    steps: list[float]
    middle: list[float]
    low: list[float]
    high: list[float]


class Running(TypedDict):
    id: str
    how_far: str
    time_text: str
    forecast_text: str
    track: str | None
    track_text: str
    expected: Expected | None


def running(view: View, outlooks: Outlooks) -> list[Running]:
    """List the runs that are off track first."""
    return [
        Running(
            id=row.id,
            how_far=outlook.reached.how_far,
            time_text=outlook.time_text,
            forecast_text=outlook.forecast_text,
            track=outlook.track,
            track_text=outlook.track_text,
            expected=_expected(row, outlook),
        )
        for row, outlook in sorted(outlooks.of(view), key=lambda pair: pair[1].track != "off")
    ]


def _expected(row: Row, outlook: Outlook) -> Expected | None:
    from_curve, final = outlook.from_curve, outlook.expected
    if not (from_curve and final and row.steps and (shape := from_curve.shape())):
        return None
    known = np.isfinite(shape.gaps)
    middle = np.log(final.value) + shape.gaps[known]
    half_width = np.hypot(np.log(final.high / final.low) / 2, 2 * shape.deviations[known])
    low, middle, high = np.exp([middle - half_width, middle, middle + half_width]).round(5).tolist()
    steps = (shape.shares[known] * row.steps).round(2).tolist()
    return Expected(signal=from_curve.signal, steps=steps, middle=middle, low=low, high=high)
