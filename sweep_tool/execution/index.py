"""A cache of a large sweep's points and finished runs, which spares `status` and `results` most of their work.

Its key covers all that the contents depend on. It can be deleted at any time.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweep_tool.execution.executor import short_hash
from sweep_tool.planning.sweep import Sweep
from sweep_tool.store.files import Damaged, encode, names_in, read_record, replace
from sweep_tool.store.store import Store

MIN_POINTS = 500


@dataclass
class Index:
    key: str
    varied: list[str]
    points: list[list[Any]]  # each run's id, its parameters, and its ending if it has finished
    others: dict[str, dict[str, Any]]  # the parameters of other runs launched under the name


def _stamps(folder: Path, pattern: str) -> Iterator[Any]:
    for path in sorted(folder.rglob(pattern)):
        with suppress(OSError):
            yield str(path), (status := path.stat()).st_size, status.st_mtime_ns, status.st_ctime_ns


def key_of(sweep: Sweep, store: Store) -> str:
    """Any launch changes it, since one may have redone a run whose folder was deleted."""
    conf = [list(_stamps(folder, "*.yaml")) for folder in sweep.conf.folders]
    code = list(_stamps(Path(__file__).parents[1] / "planning", "*.py"))
    launches = [
        (each.id, sum(name.startswith("batch") for name in names_in(each.path))) for each in store.all_launches()
    ]
    return short_hash(sweep.file.text, sweep.overrides, sweep.name, conf, code, launches, length=32)


def _path(sweep: Sweep, store: Store) -> Path:
    return store.path / "index" / f"{short_hash(sweep.name, sweep.overrides)}.json"


def load(sweep: Sweep, store: Store, key: str) -> Index | None:
    with suppress(Damaged):
        index = read_record(Index, _path(sweep, store))
        return index if index and index.key == key else None
    return None


def save(sweep: Sweep, store: Store, index: Index) -> None:
    with suppress(OSError):
        _path(sweep, store).parent.mkdir(exist_ok=True)
        replace(_path(sweep, store), encode(index))


def forget(store: Store) -> None:
    for name in names_in(store.path / "index"):
        (store.path / "index" / name).unlink(missing_ok=True)
