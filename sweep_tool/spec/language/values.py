"""Plain values: numbers, durations, sizes, nested mappings, and text with placeholders.

A placeholder stands for something that is known only when an attempt starts, or that must not enter a run's id:
`${run.dir}`, `${root}`, `${paths.data}`, `${python}`. During planning it is marked by NUL characters, which no
user's text can hold. In a planned run it is written `${name}`, and a literal `${` is written `${$}{`.
"""

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any, TypeGuard

from sweep_tool.suffixes import parse_count

# Whole numbers that a trainer must receive as floats, because some refuse `--weight_decay=1`.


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


# The main part.

Key = tuple[str, ...]  # `model.width` is ("model", "width")

YAML_WORDS = {"true": True, "false": False, "null": None}
MAX_NUMBER_LENGTH = 400  # characters; anything longer is text
MAX_EXACT_INTEGER = 2**53  # below it, a float holds every integer

_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]*(_[0-9]+)*)")
_FLOAT = re.compile(r"[-+]?([0-9]+(_[0-9]+)*\.[0-9]*|\.[0-9]+)")
_EXPONENT = re.compile(r"[-+]?([0-9]+(_[0-9]+)*\.?[0-9]*|\.[0-9]+)[eE][-+]?[0-9]{1,3}")
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_MEGABYTES = {"M": 1, "G": 1024, "T": 1024**2}
_MARKED = re.compile("\0([^\0]*)\0")
_PLACEHOLDER = re.compile(r"\$\{([^}]*)\}")


def parse_number(text: str) -> int | float | None:
    """Read a number, or return None if the text is not one. `1e-5` is a float and `2e9` an integer."""
    if len(text) > MAX_NUMBER_LENGTH:
        return None
    if _INTEGER.fullmatch(text):
        return int(text)
    if _EXPONENT.fullmatch(text):
        return _exact(Decimal(text))
    return float(text) if _FLOAT.fullmatch(text) else None


def _exact(number: Decimal) -> int | float:
    """Return an integer if the number is whole and within a float's range, and a float otherwise."""
    return int(number) if number == number.to_integral_value() and math.isfinite(number) else float(number)


def parse_counts(value: Any) -> Any:
    """Read `82k` or `3B` as a number, also inside a list. Return anything else as it is."""
    if isinstance(value, list):
        return [parse_counts(item) for item in value]
    if isinstance(value, str) and (number := parse_count(value)) is not None:
        return number
    return value


def is_number(value: Any) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_exact_integer(number: float) -> bool:
    return number.is_integer() and abs(number) < MAX_EXACT_INTEGER


def rounded(number: float, digits: int) -> int | float:
    """Round to significant digits. A whole number becomes an integer, which every trainer's parser accepts."""
    return _exact(Decimal(f"{number:.{digits}g}")) if math.isfinite(number) else number


def parse_duration(value: Any) -> float:
    """Return the seconds in `90m`, `2d`, `1h30m`, `1:30:00` or `2-12:00:00`."""
    text = value.replace(" ", "") if isinstance(value, str) else ""
    seconds = 0.0
    if match := re.fullmatch(r"(?:(\d{1,4})-)?(\d{1,6}):([0-5]\d):([0-5]\d)", text):
        seconds = sum(int(part or 0) * unit for part, unit in zip(match.groups(), _SECONDS.values(), strict=True))
    elif re.fullmatch(r"(\d{1,9}(\.\d+)?[dhms]){1,4}", text):
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(r"([\d.]+)([dhms])", text))
    if seconds <= 0:
        raise ValueError(f"{value!r} is not a duration; write it with a unit, as in 90m, 2d or '1:30:00' (in quotes)")
    return seconds


def parse_megabytes(value: Any) -> int:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([MGT])(?:i?B)?", value.upper()) if isinstance(value, str) else None
    if not match:
        raise ValueError(f"{value!r} is not an amount of memory; write it with a unit, as in 500M or 64G")
    amount, unit = match.groups()
    return math.ceil(float(amount) * _MEGABYTES[unit])


def map_text(function: Callable[[str], Any], value: Any) -> Any:
    """Copy a nested value, applying `function` to all its text."""
    if isinstance(value, str):
        return function(value)
    if isinstance(value, dict):
        return {key: map_text(function, item) for key, item in value.items()}
    if isinstance(value, list):
        return [map_text(function, item) for item in value]
    return value


def mark(name: str) -> str:
    """Write a placeholder in the form that it has during planning."""
    return f"\0{name}\0"


def marked_json(value: Any, *, ensure_ascii: bool) -> str:
    """Write a value as JSON, leaving the marks of its placeholders unescaped."""
    return json.dumps(as_integers(value), ensure_ascii=ensure_ascii).replace("\\u0000", "\0")


def to_template(text: str) -> str:
    """Convert marked text to the form that a planned run holds."""
    text = text.replace("${", "${$}{")
    return _MARKED.sub(r"${\1}", text) if "\0" in text else text


def to_display(text: str) -> str:
    """Convert marked text to the form that people read."""
    return _MARKED.sub(r"${\1}", text) if "\0" in text else text


def fill(template: str, values: Mapping[str, Any]) -> str:
    """Replace placeholders by their values. One that `values` lacks stays as written."""
    if "${" not in template:
        return template

    def replacement(match: re.Match[str]) -> str:
        name = match[1]
        if name == "$":
            return "$"
        return str(values.get(name, match.group()))

    return _PLACEHOLDER.sub(replacement, template)


def placeholders(template: str) -> list[str]:
    """Return the names of the placeholders in a template."""
    return _PLACEHOLDER.findall(template)


class PickedFile(dict[str, Any]):
    """The values of a file picked from conf/. It also stands for the file's name, so that `model == '7k'` works."""

    name: str

    def __eq__(self, other: object) -> bool:
        return self.name == other if isinstance(other, str) else super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self.name)

    def __str__(self) -> str:
        return self.name


def is_plain(value: Any) -> bool:
    """Whether a value is neither null nor a mapping, so that no key can be nested under it."""
    return value is not None and not isinstance(value, dict)


def merge_values(base: Any, over: Any) -> Any:
    """Merge plain mappings, and nest their dotted keys on the way.

    A key under a plain value stays dotted, so that `model: small` and `model.width: 32` are both kept.
    """
    if not isinstance(over, dict):
        return over
    merged = dict(base) if isinstance(base, dict) else {}
    # Keys under a plain value go last, so that the plain value is already there to be seen.
    for key in sorted(over, key=lambda key: "." in key and _is_under_plain(key, over)):
        head, dot, rest = key.partition(".")
        if dot and not is_plain(merged.get(head)):
            merged[head] = merge_values(merged.get(head), {rest: over[key]})
        else:
            merged[key] = merge_values(merged.get(key), over[key])
    return merged


def _is_under_plain(key: str, mapping: dict[str, Any]) -> bool:
    return any(is_plain(mapping.get(key[:index])) for index, letter in enumerate(key) if letter == ".")
