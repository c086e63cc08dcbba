"""The version of all the code that an attempt runs."""

import hashlib
import os
from collections.abc import Collection
from functools import cache
from pathlib import Path

from sweep_tool.attempt.mentions import Mentions
from sweep_tool.store.launches import Manifest
from sweep_tool.store.names import short_hash
from sweep_tool.store.snapshot import Frozen
from sweep_tool.store.sources import version_of_script, version_of_tree

_TRAINERS = Path(__file__).parents[1] / "trainers"


def code_version(manifest: Manifest, outside: list[str]) -> str:
    return short_hash(manifest.code, outside, length=12) if outside else manifest.code


def programs_used(snapshot: Frozen, opened: Collection[str] | None, outside: list[str]) -> dict[str, str]:
    """Hash each program that may have run. If it is known what was `opened`, other Python files cannot have."""
    names = (name for name in snapshot.programs if opened is None or name in opened or not name.endswith(".py"))
    return {name: _digest(snapshot.path / name) for name in names} | {"": short_hash(outside, length=12)}


@cache  # a snapshot's programs never change
def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12] if os.access(path, os.R_OK) else ""


def outside_versions(mentions: Mentions, manifest: Manifest) -> list[str]:
    """Return the versions of the code outside the snapshot, as that is now.

    That code is behind the project's links, in the command's scripts and PYTHONPATH, and in a built-in trainer.
    """
    snapshot = mentions.snapshot
    trees: list[Path] = []
    scripts: list[Path] = []
    for link in manifest.linked_code:
        path = (snapshot.path / link).resolve()
        (trees if path.is_dir() else scripts).append(path)
    checkouts = [Path(place) for name, place in manifest.locations.items() if name.startswith("paths.")]
    for script in mentions.scripts:
        if not script.resolve().is_relative_to(snapshot.top):
            if checkout := next((each for each in checkouts if script.is_relative_to(each)), None):
                trees.append(checkout)
            else:
                scripts.append(script.resolve())
    for key, text in mentions.all:
        if key == "PYTHONPATH":
            folders = (mentions.freezer.in_snapshot(f"{folder}/").resolve() for folder in text.split(os.pathsep))
            trees += [folder for folder in folders if not folder.is_relative_to(snapshot.top)]
    if mentions.is_built_in and not (snapshot.path / "sweep_tool").is_dir():  # in sweep's own checkout, it is copied
        trees.append(_TRAINERS)
    return sorted({*map(version_of_tree, set(trees)), *map(version_of_script, set(scripts))})
