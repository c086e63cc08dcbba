"""Limits on expressions, so that a mistake in one cannot use up the machine's time or memory."""

from typing import Any

MAX_LENGTH = 10_000  # characters of source
MAX_COST = 200_000  # operations, plus the items that they touch
MAX_BITS = 1024  # of an integer
CHARACTERS_PER_COST = 16  # text this long costs as much as one item


def size_of(value: Any, limit: int) -> int:
    """Return the cost of going through a value, counting shared parts each time. Stop once past `limit`."""
    if isinstance(value, str):
        return 1 + len(value) // CHARACTERS_PER_COST
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list):
        return 1
    total = 1
    for item in value:
        total += size_of(item, limit - total)
        if total > limit:
            break
    return total
