"""The store's folder `index/`, which holds all that is kept only to save time. It can be deleted at any moment."""

from contextlib import suppress
from typing import Generic, TypeVar

from sweep_tool.store.files import Damaged, encode, read_record, replace
from sweep_tool.store.store import Store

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
