"""The values along one axis, written as a list or as a range."""

import math
import random
from collections.abc import Iterator
from typing import Any

from sweep_tool.errors import Origin
from sweep_tool.roles import COUNT_KEYS, COUNTS, HYPERPARAMETERS
from sweep_tool.roles.guessing import guess
from sweep_tool.spec.language.values import Key, as_float, has_fraction, is_number, parse_counts, parse_number, rounded

MAX_POINTS = 250_000
_PARTS_OF_A_MIXTURE = 10_000
_RANGES = "{log: [low, high], n: 5}, {linear: [low, high], n: 5} or {start: 256, factor: 2, n: 5}"


def axis_values(key: Key, written: Any, origin: Origin) -> list[Any]:
    """Return the values of a list, or of a range in one of the `_RANGES`."""
    if isinstance(written, list):
        return _listed(key, written, origin)
    if isinstance(written, dict) and set(written) in ({"log", "n"}, {"linear", "n"}):
        return _generated(key, written, origin)
    if isinstance(written, dict) and set(written) == {"start", "factor", "n"}:
        return _geometric(key, written, origin)
    raise origin.error(f"must be a list, {_RANGES}")


def mixtures(sources: int, count: int, seed: int) -> Iterator[list[float]]:
    """Yield shares that sum to one. Some are spread evenly over all mixtures, and the others favour a few sources.

    Run ids depend on these. Python promises to keep the sequence of `random()`, and of no other method.
    """
    generator = random.Random(seed)
    for index in range(count):
        weights = [(-math.log(1 - generator.random())) ** (1 + index % 2) for _ in range(sources)]
        parts = [round(_PARTS_OF_A_MIXTURE * weight / sum(weights)) for weight in weights]
        parts[parts.index(max(parts))] += _PARTS_OF_A_MIXTURE - sum(parts)
        yield [part / _PARTS_OF_A_MIXTURE for part in parts]


def with_one_type(values: list[Any], written: Any) -> list[Any]:
    """Make an axis all floats if it has a fraction, or if it is a range that is written with floats."""
    ends = written.get("log") or written.get("linear") or [written.get("start")] if isinstance(written, dict) else []
    if has_fraction(values) or any(isinstance(end, float) for end in ends):
        return [as_float(value) for value in values]
    return values


def rounding_hint(key: Key, written: Any, values: list[Any]) -> str | None:
    """Say so if a log range has rounded away whole numbers, such as powers of two."""
    if not (isinstance(written, dict) and "log" in written):
        return None
    low, high = _with_counts(key, written["log"])
    exact = [rounded(_between(low, high, index / (len(values) - 1), "log"), 12) for index in range(len(values))]
    changed = [(ought, value) for ought, value in zip(exact, values, strict=True) if ought != value]
    if not changed or not all(isinstance(ought, int) for ought in exact):
        return None
    remedy = f"{{start: {low}, factor: {rounded(exact[1] / exact[0], 12)}, n: {len(values)}}}"
    return f"{changed[0][0]} is rounded to {changed[0][1]}; for the exact values write {remedy}"


def check_size(count: int, origin: Origin) -> None:
    if count > MAX_POINTS:
        raise origin.error(f"expands to {count:,} points, past the limit of {MAX_POINTS:,}; split the sweep")


def _with_counts(key: Key, value: Any) -> Any:
    return parse_counts(value) if key[-1] in COUNT_KEYS else value


def _listed(key: Key, written: list[Any], origin: Origin) -> list[Any]:
    if not written:
        raise origin.error("the list is empty; give at least one value")
    values = _with_counts(key, written)
    holds_numbers = guess(key[-1]) in (*COUNTS, *HYPERPARAMETERS) or any(map(is_number, written))
    if holds_numbers:
        for value in values:
            if isinstance(value, str) and _is_several_numbers(value):
                raise origin.error(f"'{value}' is not one number; is a comma missing?")
    return values


def _is_several_numbers(text: str) -> bool:
    words = text.split()
    return len(words) > 1 and all(is_number(parse_counts(word)) or parse_number(word) is not None for word in words)


def _count(written: dict[str, Any], origin: Origin) -> int:
    count = written["n"]
    if type(count) is not int or count < 2:
        raise origin.error(f"n must be a whole number of 2 or more, not {count!r}")
    check_size(count, origin)
    return count


def _geometric(key: Key, written: dict[str, Any], origin: Origin) -> list[float]:
    start, factor, count = _with_counts(key, written["start"]), written["factor"], _count(written, origin)
    if not all(is_number(each) and 0 < each < 1e300 for each in (start, factor)) or factor == 1:
        raise origin.error("start and factor must be numbers above 0, and factor cannot be 1")
    if abs(math.log10(start) + (count - 1) * math.log10(factor)) > 300:
        raise origin.error("its last value is too large or too small to hold; lower n")
    values = (start * factor**index for index in range(count))
    return [value if isinstance(value, int) else rounded(value, 12) for value in values]


def _generated(key: Key, written: dict[str, Any], origin: Origin) -> list[float]:
    scale = "log" if "log" in written else "linear"
    low, high = _bounds(_with_counts(key, written[scale]), scale, origin)
    count = _count(written, origin)
    values: list[float] = []
    for index in range(count):
        exact = _between(low, high, index / (count - 1), scale)
        # Rounding twice keeps a value that falls on a tie from depending on the range it came from.
        value = rounded(rounded(exact, 12), 3)
        if values and value == values[-1]:
            raise origin.error(f"{count} values in this range repeat when rounded to 3 digits; lower n, or list them")
        values.append(value)
    return values


def _between(low: float, high: float, share: float, scale: str) -> float:
    """Return the number that lies this share of the way from `low` to `high`."""
    if scale == "log":
        return low * (high / low) ** share
    value = low + (high - low) * share
    is_rounding_error = abs(value) < 1e-12 * abs(high - low)
    return 0 if is_rounding_error else value


def _bounds(pair: Any, scale: str, origin: Origin) -> tuple[float, float]:
    if not (isinstance(pair, list) and len(pair) == 2 and all(is_number(end) and abs(end) < 1e300 for end in pair)):
        raise origin.error(f"{scale} takes two numbers, [low, high], not {pair!r}")
    if scale == "log" and min(pair) <= 0:
        raise origin.error("a log range needs ends above 0")
    low, high = pair
    return low, high
