"""Lengths of time, for people to read."""

import itertools

_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


def span(seconds: float) -> str:
    """Write a duration in its two largest units, as in 45s, 12m 05s, 3h 20m or 2d 04h."""
    whole = round(seconds)
    for (unit, length), (smaller, smaller_length) in itertools.pairwise(_UNITS):
        if whole >= length:
            return f"{whole // length}{unit} {whole % length // smaller_length:02}{smaller}"
    return f"{whole}s"
