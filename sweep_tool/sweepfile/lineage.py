"""The section `from`: finding the file of a sweep's parent, and checking that the two can form a chain."""

import os
import re
from pathlib import Path

from sweep_tool.errors import Problems, suggest
from sweep_tool.language.values import Key
from sweep_tool.roles import SEED_KEY, Role
from sweep_tool.sweepfile.axes import Setting, parse_key
from sweep_tool.sweepfile.project import find_root
from sweep_tool.sweepfile.schema.sections import SweepFile
from sweep_tool.sweepfile.schema.strategies import From
from sweep_tool.sweepfile.yaml_file import YamlFile

PARENT = "parent"  # the name under which a child finds its parent's values
MAX_CHAIN = 20  # files


def parent_file(section: From, file: YamlFile, chain: list[Path], root: Path) -> Path:
    """Return the file that `from` names. `chain` has the files that led here, and ends with the one that names it."""
    origin = file.origin("from", "sweep")
    if os.path.isabs(section.sweep):
        raise origin.error("must be relative to this file, so that queued runs find it in their copy of the project")
    path = chain[-1].parent / section.sweep
    if not os.path.isfile(path):
        neighbours = [other.name for other in chain[-1].parent.glob("*.y*ml") if other.name != chain[-1].name]
        raise origin.error(f"there is no file {path}{suggest(section.sweep, neighbours) or '; name a sweep file'}")
    resolved = [each.resolve() for each in chain]
    if path.resolve() in resolved:
        circle = [*chain[resolved.index(path.resolve()) :], path]
        raise origin.error(f"a cycle: {' -> '.join(each.name for each in circle)}; the first sweep can have no from")
    if len(chain) >= MAX_CHAIN:
        raise origin.error(f"makes a chain of more than the limit of {MAX_CHAIN} files")
    if find_root(path.absolute().parent) != root:
        raise origin.error(
            f"{path} is not in this project ({root}); put both files under one folder that has conf/ or .git"
        )
    return path


def seed_keys(spec: SweepFile) -> set[Key]:
    return {(SEED_KEY,), *(parse_key(name) for name, role in spec.roles.items() if role is Role.SEED)}


def repeats_parent(spec: SweepFile, parent: SweepFile, texts: list[str], overridden: set[Key]) -> bool:
    """Say whether a child trains its parent's settings again: with its trainer, other seeds, and not its checkpoint.

    `texts` are the child's file and overrides. `overridden` are the keys that the latter set.
    """
    written = {
        parse_key(name) for each in (spec.params, spec.grid, spec.zip, *spec.cases) for name in each if name[:1] != "+"
    }
    has_seeds = not seed_keys(spec).isdisjoint(written | overridden)
    reads_folder = any(f"{PARENT}.dir" in re.sub(r"(^|\s)#.*", "", text) for text in texts)
    return has_seeds and spec.trainer in (None, parent.trainer) and not reads_folder


def check_child(spec: SweepFile, file: YamlFile, settings: list[Setting], problems: Problems) -> None:
    """Report what a file with `from` cannot have. `settings` is all that it sets."""
    for setting in settings:
        if setting.key[0] == PARENT:
            message = "is reserved for ${parent.dir} and the like in a file with from; choose another name"
            problems.add(setting.source.origin.error(message))
            break
    if spec.target:
        message = "cannot be combined with from, since a run's real cost lies in its parent; move it to the parent"
        problems.add(file.origin("target").error(message))
