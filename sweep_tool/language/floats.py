"""Whole numbers that a trainer must receive as floats, because some refuse `--weight_decay=1`."""

from collections.abc import Sequence
from typing import Any


class WholeFloat(float):
    """It is 1.0 as an arg or a column, but 1 in longer text and in expressions, where run ids depend on that."""

    def __str__(self) -> str:
        return str(int(self))


def as_float(value: Any) -> Any:
    """Turn an integer into a float. Leave all else as it is."""
    return WholeFloat(value) if type(value) is int and abs(value) < 2**53 else value


def has_fraction(values: Sequence[Any]) -> bool:
    return any(isinstance(value, float) and not value.is_integer() for value in values)


def as_integers(value: Any) -> Any:
    """Undo `as_float`, also inside lists and plain mappings."""
    if type(value) is list:
        return [as_integers(item) for item in value]
    if type(value) is dict:
        return {key: as_integers(item) for key, item in value.items()}
    return int(value) if isinstance(value, WholeFloat) else value
