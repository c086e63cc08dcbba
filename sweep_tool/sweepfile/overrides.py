"""Command-line overrides, in Hydra's grammar."""

import itertools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from sweep_tool.errors import Origin
from sweep_tool.language.values import merge_values, rounded
from sweep_tool.names import flatten

if TYPE_CHECKING:  # a launch without overrides may not need Hydra, which is slow to import
    from hydra.core.override_parser.types import Override

MAX_VALUES = 100_000


@dataclass(frozen=True)
class Change:
    """One override: `key=value`, `key=a,b`, `+key=value` for a new key, or `~key` to remove one."""

    name: str  # with the + that marks a new key
    values: list[Any]  # none for ~key
    origin: Origin


def parse_override(text: str, options: Callable[[str], list[str]]) -> Change:
    """`options` lists the files of a folder of conf/, for `glob()`."""
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    origin = Origin("command line", key=text if len(text) < 80 else f"{text[:77]}...")
    if "=" not in text and not text.startswith("~"):
        raise origin.error("an override is written key=value")
    try:
        (override,) = OverridesParser.create().parse_overrides([text])
        values = list(itertools.islice(_values(override, options), MAX_VALUES + 1))
    except (HydraException, RecursionError) as error:
        reason = str(error).splitlines()[0]
        raise origin.error(f"cannot be parsed ({reason}); quote text for Hydra too, as in \"key='a b'\"") from None
    if len(values) > MAX_VALUES or not (values or override.is_delete()):
        raise origin.error(f"must give between 1 and {MAX_VALUES:,} values")
    _, _, written = text.partition("=")
    has_exponent = re.search(r"\d\.?[eE][-+]?\d", written) is not None
    plus = "+" if override.is_add() or override.is_force_add() else ""
    package = f"@{override.package}" if override.package else ""
    name = f"{plus}{override.key_or_group}{package}"
    return Change(name, [_plain(value, has_exponent=has_exponent) for value in values], origin)


def merged(earlier: Change, later: Change) -> Change | None:
    """Return every combination of two overrides that set different keys of one mapping, or None if they do not."""
    values = [*earlier.values, *later.values]
    if not (earlier.values and later.values and all(isinstance(value, dict) for value in values)):
        return None
    first, second = ({key for value in change.values for key in flatten(value)} for change in (earlier, later))
    if first & second:
        return None
    if len(earlier.values) * len(later.values) > MAX_VALUES:
        raise later.origin.error(f"must give between 1 and {MAX_VALUES:,} values")
    pairs = itertools.product(earlier.values, later.values)
    return replace(later, values=[merge_values(merge_values({}, one), other) for one, other in pairs])


def _values(override: "Override", options: Callable[[str], list[str]]) -> Iterable[Any]:
    """Return the values that an override gives, still in Hydra's types."""
    from hydra.core.override_parser.types import Glob, Transformer

    if override.is_delete():
        return []
    if not override.is_sweep_override():
        return [override._value]
    if isinstance(override._value, Glob):
        return override._value.filter(options(override.key_or_group))
    if override.is_range_sweep():
        return (rounded(x, 12) if isinstance(x, float) else x for x in override.sweep_iterator())
    return override.sweep_iterator(Transformer.identity)


def _plain(value: Any, *, has_exponent: bool) -> Any:
    """Convert one of Hydra's values to a plain one.

    `2e9` is an integer, as in a sweep file. Hydra has already made it a float, so only the override's text can tell.
    """
    from hydra.core.override_parser.types import QuotedString

    if isinstance(value, QuotedString):
        return value.text
    if isinstance(value, list):
        return [_plain(item, has_exponent=has_exponent) for item in value]
    if isinstance(value, dict):
        return {
            str(_plain(key, has_exponent=False)): _plain(item, has_exponent=has_exponent) for key, item in value.items()
        }
    if has_exponent and isinstance(value, float) and value.is_integer():
        return rounded(value, 15)
    return value
