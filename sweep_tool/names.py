"""The words and units in the names of keys and columns. `roles/` says what they mean."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from sweep_tool.errors import SweepError, suggest
from sweep_tool.suffixes import POWERS

_UNIT = re.compile(r"\s*[(\[]\s*(?:in )?([^)\]]*)[)\]]\s*$")


# Words that may share the brackets with a unit, as in `size (M params, excl. embeddings)`.
_NOT_A_SCALE = re.compile(
    r"(non|excl\w*|incl\w*|without|with)\W*embed\w*|(tokens?|param\w*|flops?|\bof)\b|^(6nd|[ndc])$|,"
)


_POWER_OF_TEN = re.compile(r"[x×*]? ?(?:1?e|10 ?(?:\^|\*\*) ?)([-+]?\d\d?)")


_SCALES = {unit: 10.0**power for unit, power in (POWERS | {"": 0, "mio": 6, "mn": 6, "p": 15, "e": 18}).items()}


_SCALES["pf-day"] = 8.64e19


_PREFIXED = re.compile(r"\b(?:([kmgtpe])|(giga|tera|peta|exa))(flops?)\b|\b([kmbt])(params?|tokens?)\b")


def plain(name: str) -> str:
    """Reduce a header to its letters and digits, in lower case and without its unit."""
    return re.sub(r"[\W_]", "", _UNIT.sub("", name).lower())


def unit_of(name: str) -> float | None:
    """Return the factor in a header such as `params (M)` or `FLOPs (1e18)`, or None if its brackets are unknown."""
    match = _UNIT.search(name)
    unit = _NOT_A_SCALE.sub("", match[1].lower()).strip() if match else ""
    if power := _POWER_OF_TEN.fullmatch(unit):
        return 10.0 ** int(power[1])
    return _SCALES.get(unit.removesuffix("s"))


def words(name: str) -> list[str]:
    """Split a header such as `optim/peakLR (1e-3)` into its words, in lower case and without its brackets."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _UNIT.sub("", name))
    return re.findall(r"[^\W_]+", spaced.lower())


def words_and_unit(name: str) -> tuple[list[str], float]:
    """Take a unit out of the words of a name such as `total_gflops`, `params_M` or `tokens_in_billions`."""
    text = re.sub(r"\bpf(lops?)?( s)? days?\b", "flops pf-day", " ".join(words(name)))
    text = _PREFIXED.sub(lambda match: f"{match[3] or match[5]} {(match[1] or match[2] or match[4])[0]}", text)
    first, *rest = text.split() or [""]
    for word in rest:
        if word not in ("s", "n", "d", "c") and (unit := unit_of(f"({word})")) not in (None, 1):
            return [first, *(each for each in rest if each not in (word, "in"))], unit or 1.0
    return [first, *rest], 1.0


def unit_in_name(name: str) -> float:
    """Return the factor that the words of a size's name give, outside any brackets."""
    return words_and_unit(name)[1]


@lru_cache(maxsize=4096)
def unit_of_whole_name(name: str) -> float:
    """Return the factor that a name gives, in brackets or in its words."""
    return (unit_of(name) or 1) * unit_in_name(name)


def column_named(name: str, columns: Iterable[str]) -> str:
    """Find the column that the user named, in whatever letter case."""
    columns = list(columns)
    if name in columns:
        return name
    if len(found := columns_like(name, columns)) == 1:
        return found[0]
    raise SweepError(f"there is no column '{name}'{suggest(name, columns)}")


def columns_like(name: str, columns: Iterable[str]) -> list[str]:
    """List the columns that have this name, apart from letter case, punctuation and units."""
    return [column for column in columns if plain(column) == plain(name)]


def last_part(name: str) -> str:
    """Return `lr` for `optim.lr` or `optim/lr`."""
    return re.split(r"[./]", name)[-1]


def flatten(mapping: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turn nested mappings into one mapping with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in mapping.items():
        if isinstance(value, dict):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat
