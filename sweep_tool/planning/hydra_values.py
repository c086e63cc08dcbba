"""Values in the grammar of Hydra's overrides, in which `a,b` is a sweep and `epoch=3.ckpt` is an error."""

import re
from typing import Any

_SURELY_PLAIN = re.compile(r"[\w./:@+%*-]*", re.ASCII)
_SURELY_TEXT = re.compile(r"(?!(null|true|false|inf|nan)$)[a-z_/][\w./:@+%*-]*", re.ASCII | re.I)


def exactly(value: Any) -> str:
    """Write a value so that Hydra reads it back with the same type."""
    from hydra.core.override_parser.types import Quote, QuotedString

    if isinstance(value, str):
        return value if _SURELY_TEXT.fullmatch(value) else QuotedString(value, Quote.single).with_quotes()
    if isinstance(value, list):
        return f"[{','.join(map(exactly, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{exactly(item)}" for key, item in value.items()) + "}"
    if isinstance(value, float):
        return repr(value)
    return "null" if value is None else str(value)


def is_one_value(word: str) -> bool:
    """Say whether Hydra reads a word as one value. It may be a number, a list or quoted text, as its writer meant."""
    if _SURELY_PLAIN.fullmatch(word):
        return True
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    try:
        (override,) = OverridesParser.create().parse_overrides([f"key={word}"])
    except (HydraException, RecursionError):
        return False
    return not override.is_sweep_override() and word == word.strip()
