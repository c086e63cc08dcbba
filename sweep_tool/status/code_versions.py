"""Which versions of a project's code are one version as far as some runs are concerned."""

from collections.abc import Iterable

from sweep_tool.store.receipts import Receipts
from sweep_tool.store.records import Ending


def first_equals(endings: Iterable[Ending], receipts: Receipts) -> dict[str, str]:
    """Map each version to the earliest that agrees with it in every program that both used.

    So adding a script, or editing one that no run opened, makes no new version.
    """
    endings = sorted(endings, key=lambda ending: ending.ended)
    if len({version for ending in endings for version in ending.code}) < 2:
        return {}
    used: dict[str, dict[str, str]] = {}
    for name in dict.fromkeys(name for ending in endings for name in ending.receipts or []):
        if (receipt := receipts.read(name)) and receipt.programs:
            used.setdefault(receipt.code, {}).update(receipt.programs)
    found: dict[str, str] = {}
    for version, programs in used.items():
        firsts = (first for first in dict.fromkeys(found.values()) if _agree(programs, used[first]))
        found[version] = next(firsts, version)
        used[found[version]].update(programs)
    return found


def _agree(one: dict[str, str], other: dict[str, str]) -> bool:
    return all(one[name] == other[name] for name in one.keys() & other.keys())
