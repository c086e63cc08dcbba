"""The GPU-seconds of a sweep's finished runs, cached so that each job of a large sweep need not read them all."""

import json
from contextlib import suppress

from sweep_tool.store.files import encode, replace
from sweep_tool.store.names import short_hash
from sweep_tool.store.store import Store

_WORTH_SHARING = 50  # runs


class Tally:
    def __init__(self, store: Store, sweep: str) -> None:
        self.store = store
        self.file = store.path / "index" / f"{short_hash(sweep)}.gpu-seconds.json"
        self.seconds: dict[str, float] = {}  # by run
        with suppress(OSError, ValueError, TypeError, AttributeError):
            self.seconds = {id: float(value) for id, value in json.loads(self.file.read_bytes()).items()}
        self._shared = len(self.seconds)

    def share(self) -> None:
        """Save it, if it has grown enough. Of workers that do so at once the last wins, which loses only time."""
        if self.store.may_write and len(self.seconds) >= self._shared + _WORTH_SHARING:
            self._shared = len(self.seconds)
            with suppress(OSError):
                self.file.parent.mkdir(exist_ok=True)
                replace(self.file, encode(self.seconds))
