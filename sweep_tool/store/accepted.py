"""The caveats that the user has looked at, with `sweep accept`."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sweep_tool.store.files import Damaged, encode, names_in, read_record, replace


@dataclass
class _Acceptance:
    fingerprints: list[str]


@dataclass(frozen=True)
class Accepted:
    folder: Path

    def read(self) -> set[str]:
        found = set()
        for name in names_in(self.folder):
            with suppress(Damaged):  # its caveats come back, which errs on the safe side
                if acceptance := read_record(_Acceptance, self.folder / name):
                    found.update(acceptance.fingerprints)
        return found

    def add(self, fingerprints: list[str]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        replace(self.folder / f"{os.urandom(8).hex()}.json", encode(_Acceptance(fingerprints)))
