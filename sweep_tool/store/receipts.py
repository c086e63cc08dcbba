"""Receipts: what an attempt really received, beyond what its run's id says.

A row is compared with its run's receipts, and any difference becomes a caveat (see `choose/caveats.py`). Most attempts
of a sweep have equal receipts, so each is stored once, under its hash.
"""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sweep_tool.store.files import Damaged, encode, names_in, read_record, replace, short_hash

BUILT_IN = "the built-in trainer"  # stands among the programs, with its version number
IMAGE = "the container's image"
ROOT = "${root}"  # stands for the project's folder, in every record that a pack holds


@dataclass(frozen=True, kw_only=True)
class Receipt:
    root: str  # of the project that launched it
    launch: str = ""  # the id of its launch. Releases up to 0.3 left that out.
    project_marks: list[str] = field(default_factory=list)  # see ownership.py
    project_code: str = ""  # the version of that project's own programs
    code: str = ""  # names its version in the results
    values: dict[str, Any] = field(default_factory=dict)  # of the args that its id leaves out, given or by default
    settings: dict[str, str] = field(default_factory=dict)  # the digest of each settings file that it names or opens
    changed: list[str] = field(default_factory=list)  # inputs and settings files that changed while it trained
    outputs: list[str] = field(
        default_factory=list
    )  # the folders and files that it names, and that other runs can reach
    written: list[str] = field(default_factory=list)  # those of them in which something was saved meanwhile
    programs: dict[str, str] = field(default_factory=dict)  # the digest of each that it may have used
    meanings: dict[str, str] = field(default_factory=dict)  # likewise, without comments and layout
    data: dict[str, str] = field(default_factory=dict)  # the fingerprint of each file or folder that it names or opens
    touched: list[str] = field(default_factory=list)  # what it names and was added to meanwhile, so that it is no data
    parents: dict[str, dict[str, Any]] = field(default_factory=dict)  # `ended` and `metrics` of each run that it read
    images: dict[str, str] = field(default_factory=dict)  # its container's, with a digest if that is a file or folder
    found_saved_state: bool = False  # earlier attempts had left files in its own folders

    @property
    def is_unpacked(self) -> bool:
        return self.root == ROOT


class Receipts:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._known: dict[str, Receipt] = {}
        self._saved: set[str] = set()

    def remember(self, receipt: Receipt) -> str:
        """Return a receipt's name, by which this object can read it even though it is not saved."""
        name = short_hash(vars(receipt), length=16)
        self._known[name] = receipt
        return name

    def save(self, name: str) -> None:
        """Make sure that the store has a receipt that this object knows."""
        if name not in self._saved and (receipt := self.read(name)):
            if self._load(name) is None:
                self.folder.mkdir(exist_ok=True)
                replace(self.folder / f"{name}.json", encode(receipt))
            self._saved.add(name)

    def read(self, name: str) -> Receipt | None:
        """Return None if the receipt is gone or damaged."""
        if name not in self._known and (receipt := self._load(name)):
            self._known[name] = receipt
        return self._known.get(name)

    def _load(self, name: str) -> Receipt | None:
        with suppress(Damaged):
            return read_record(Receipt, self.folder / f"{name}.json")
        return None


# What the user has looked at, with `sweep accept`.


@dataclass(frozen=True)
class Acceptance:
    fingerprints: list[str]  # of caveats
    alike: dict[str, list[str]] = field(default_factory=dict)  # for parts of a version, digests that count as one
    runs: list[str] | None = None  # if given, they do so only for these


@dataclass(frozen=True)
class Accepted:
    folder: Path

    def read(self) -> list[Acceptance]:
        found = []
        for name in sorted(names_in(self.folder)):
            with suppress(Damaged):  # its caveats come back, which errs on the safe side
                if acceptance := read_record(Acceptance, self.folder / name):
                    found.append(acceptance)
        return found

    def add(self, acceptance: Acceptance) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        replace(self.folder / f"{os.urandom(8).hex()}.json", encode(acceptance))
