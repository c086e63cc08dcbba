"""Suffixes of large numbers, as in 82k and 1.3B, for reading and for printing."""

import re
from decimal import Decimal

_PRINTED = {"k": 3, "M": 6, "B": 9, "T": 12}  # each with its power of ten
_ALSO_READ = {"g": 9, "bn": 9, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}

POWERS = {suffix.lower(): power for suffix, power in _PRINTED.items()} | _ALSO_READ


def scaled(digits: str, suffix: str) -> Decimal:
    """Return the exact value of digits with a suffix, which may be empty or in either letter case."""
    if not suffix:
        return Decimal(digits)
    return Decimal(digits).scaleb(POWERS[suffix.lower()])


def abbreviated(value: float) -> str | None:
    """Write a number with three digits and a suffix. Return None if it is too small or too large to have one."""
    for suffix, power in _PRINTED.items():
        if 10**power <= abs(value) < 10 ** (power + 3):
            three_digits = float(f"{value / 10**power:.3g}")
            return f"{three_digits:g}{suffix}"
    return None


def parse_count(text: str) -> int | float | None:
    """Read `82k` or `3B`. Return None for any other text."""
    match = re.fullmatch(r"([0-9]{1,30}(?:\.[0-9]{1,30})?) ?([kKmMbBgGtT])", text)
    if match is None:
        return None
    number = scaled(*match.groups())
    return int(number) if number == number.to_integral_value() else float(number)
