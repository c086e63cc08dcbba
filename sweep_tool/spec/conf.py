"""conf/, composed by Hydra's rules.

Hydra decides which files take part, in which order and under which package. Each file is read once and the
merging is done on plain values, because `hydra.compose` costs about 100 ms for every combination.
"""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from sweep_tool.errors import SweepError
from sweep_tool.spec.conf_files import ConfFiles, ConfPick, ListedFile, Listing
from sweep_tool.spec.language.values import Key
from sweep_tool.spec.schema.trainer import Trainer
from sweep_tool.spec.tree import LeafSource, build, merge, nest
from sweep_tool.spec.yaml_file import YamlFile

if TYPE_CHECKING:
    from sweep_tool.spec.defaults_lists import Repository

_PLAIN_PICK = re.compile(r"[a-z]\w*/[a-z]\w*")
THEIR_TRAINER = "trainer_"  # holds what another program's conf/ keeps under `trainer`, which is sweep's own name


class PlacedFile(NamedTuple):
    package: Key  # the key under which its values go
    file: YamlFile


@dataclass(frozen=True)
class Composed:
    """What some picks give when they are merged."""

    tree: dict[str, Any]
    choices: dict[Key, str]  # the file taken from each group
    files: list[PlacedFile]  # lowest precedence first
    has_own_trainer: bool = False  # see THEIR_TRAINER


class Conf(ConfFiles):
    def __init__(self, root: Path, only: str | None = None) -> None:
        super().__init__(root, only)
        self.compose = cache(self._compose)
        self.brings = cache(self._brings)
        self._tree = cache(self._build_tree)
        self._alone = cache(self._list_alone)

    @cached_property
    def _hydra(self) -> "Repository":
        from sweep_tool.spec.defaults_lists import Repository

        return Repository(self)

    def _compose(self, picks: tuple[ConfPick, ...]) -> Composed:
        """Merge the picked files, and those that their defaults lists bring in."""
        listing = self._list_independent(picks) or self._list_together(picks)
        tree: dict[str, Any] = {}
        for entry in listing.entries:
            tree = merge(tree, self._tree(entry))
        choices = {_key_of(group): name for group, name in listing.choices.items() if isinstance(name, str)}
        for pick in picks:
            if pick.package:  # the results get a column called `folder@package`, beside the package's own
                choices[split_key(pick.group)] = pick.name
        files = [PlacedFile(entry.package, self._file(entry)) for entry in listing.entries]
        described = tree.get("trainer")
        if not isinstance(described, dict) or any(pick.group == "trainer" for pick in picks):
            return Composed(tree, choices, files)
        theirs = {name: value for name, value in described.items() if name not in Trainer.model_fields}
        if theirs:
            tree = tree | {"trainer": {name: value for name, value in described.items() if name not in theirs}}
            tree[THEIR_TRAINER] = theirs
        return Composed(tree, choices, files, has_own_trainer=bool(theirs))

    def _list_independent(self, picks: tuple[ConfPick, ...]) -> Listing | None:
        """List the picks one after another, which spares asking Hydra again. Return None if they interact."""
        entries: list[ListedFile] = []
        choices: dict[str, Any] = {}
        for pick in picks:
            alone = self._alone(pick)
            if alone is None or choices.keys() & alone.choices.keys():
                return None
            entries += alone.entries
            choices |= alone.choices
        if len(set(entries)) < len(entries):
            return None
        return Listing(entries, choices)

    def _list_together(self, picks: tuple[ConfPick, ...]) -> Listing:
        """Ask Hydra about all the picks. One whose group another pick brings in only overrides that choice."""
        brought = {group for pick in picks for group in self.brings(pick)}
        listed = [pick for pick in picks if pick.group not in brought]
        return self._hydra.listing(listed, overrides=picks, adds_unlisted=True)

    def _brings(self, pick: ConfPick) -> set[str]:
        """Return the other groups that a pick's defaults lists choose from, or leave to be chosen."""
        listing = self._alone(pick) or self._alone(pick, skip_missing=True)
        return set(listing.choices) - {pick.group} if listing else set()

    def _list_alone(self, pick: ConfPick, *, skip_missing: bool = False) -> Listing | None:
        """List one pick, or return None if it needs others. A real fault is reported when all are listed together."""
        try:
            return self._list_plain(pick) or self._hydra.listing([pick], skip_missing=skip_missing)
        except SweepError:
            return None

    def _list_plain(self, pick: ConfPick) -> Listing | None:
        """List a file that has no defaults list and no package, such as an executor's, without loading Hydra."""
        name = f"{pick.group}/{pick.name}"
        loaded = self.load(name) if _PLAIN_PICK.fullmatch(name) else None
        if loaded is None or loaded.defaults or "@" in loaded.file.text:
            return None
        return Listing([ListedFile(name, (pick.group,))], {pick.group: pick.name})

    def _file(self, entry: ListedFile) -> YamlFile:
        loaded = self.load(entry.name)
        assert loaded, "Hydra lists only files that it has loaded"
        return loaded.file

    def _build_tree(self, entry: ListedFile) -> dict[str, Any]:
        file = self._file(entry)
        return nest(entry.package, build(file.data, entry.package, LeafSource(file)))


def _key_of(group: str) -> Key:
    """Return the key of what Hydra calls `folder/subfolder` or, under a package of its own, `folder@package`."""
    _, _, package = group.rpartition("@")
    return split_key(package)


def split_key(name: str) -> Key:
    """Split a name at its dots and slashes."""
    return tuple(name.replace("/", ".").split("."))
