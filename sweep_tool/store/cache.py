"""The store's folder `index/`, which holds all that is kept only to save time. It can be deleted at any moment."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from sweep_tool.store.choices import Choices
from sweep_tool.store.files import Damaged, encode, read_record, replace, short_hash
from sweep_tool.store.records import FINISHED, Ending
from sweep_tool.store.runs import RunRecord
from sweep_tool.store.store import Store, UntouchedStore

MANY = 500  # points or runs, below which it is as quick to do without a cache

Record = TypeVar("Record")


class Cache(Generic[Record]):
    """One file, which holds a dataclass. Failing to read or write it costs only time, so that is never an error."""

    def __init__(self, store: Store, name: str, kind: type[Record]) -> None:
        self.store, self.kind = store, kind
        self.file = store.path / "index" / f"{name}.json"

    def load(self, key: str | None = None) -> Record | None:
        """A record that can go out of date has a field `key`, which is a hash of all that it depends on."""
        with suppress(Damaged, OSError):
            record = read_record(self.kind, self.file)
            return record if getattr(record, "key", None) == key else None
        return None

    def save(self, record: Record) -> None:
        if self.store.may_write:
            with suppress(OSError):  # such as a store that is someone else's, or full
                self.file.parent.mkdir(exist_ok=True)
                replace(self.file, encode(record))


# A cache of what never changes: finished runs' endings, and recorded choices. It spares a large sweep a read for each.
#
# It holds only until the next launch or batch, which may redo a run whose folder was deleted.

_SUFFIX = ".finished"


@dataclass
class _Saved:
    key: str
    endings: dict[str, list[Any]]  # the fields of each
    choices: dict[str, dict[str, str]]  # by sweep and name


class IndexedStore(Store):
    """The store as one command sees it, for one sweep."""

    def __init__(self, path: Path, sweep: str, as_if_new: Collection[str] = ()) -> None:
        """The runs that are `as_if_new` are about to be set aside."""
        super().__init__(path)
        self.as_if_new = as_if_new
        self._cache = Cache(self, f"{short_hash(sweep)}{_SUFFIX}", _Saved)
        # Taken before anything is read, so that what is saved is never older than its key.
        launches = [(launch.id, len(launch.batch_names())) for launch in self.all_launches()]
        self.key = short_hash(launches, list(Ending.__annotations__), length=32)
        self.endings: dict[str, Ending] = {}
        self._choices: dict[str, dict[str, str]] = {}
        with suppress(OSError, TypeError, ValueError):
            if saved := self._cache.load(self.key):
                present = self.run_ids()
                self.endings = {id: Ending(*fields) for id, fields in saved.endings.items() if id in present}
                self._choices = saved.choices
        self._saved_size = self._size()

    def _size(self) -> int:
        return len(self.endings) + sum(map(len, self._choices.values()))

    def read(self, run_id: str) -> RunRecord:
        if run_id in self.as_if_new:
            return RunRecord()
        if ending := self.endings.get(run_id):
            return RunRecord(ending.attempt, ending)
        record = super().read(run_id)
        if record.ending and record.ending.state in FINISHED and not record.damaged:
            self.endings[run_id] = record.ending
        return record

    def choices(self, sweep: str) -> Choices:
        return Choices(self.sweep_folder(sweep), self._choices.setdefault(sweep, {}))

    def save(self) -> None:
        """Keep what the next command need not read again, if there is enough of it."""
        if not self.may_write or len(self.endings) < MANY or self._size() == self._saved_size:
            return
        fields = {id: list(vars(ending).values()) for id, ending in self.endings.items()}
        with suppress(OSError):
            self._cache.save(_Saved(self.key, fields, self._choices))

    def forget(self) -> None:
        """Drop every sweep's index, because some endings have been amended or set aside."""
        self.endings = {}
        for path in self._cache.file.parent.glob("*.json"):
            path.unlink(missing_ok=True)


class UntouchedIndexedStore(IndexedStore, UntouchedStore):
    """It uses an index, and writes nothing."""
