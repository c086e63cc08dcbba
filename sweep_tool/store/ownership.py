"""Telling projects and sweeps apart, where several share a store or a name."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from sweep_tool.store.files import short_hash
from sweep_tool.store.launches import Launch, Manifest
from sweep_tool.store.sources import git
from sweep_tool.store.store import Store


def marks_of(root: Path) -> list[str]:
    """Return what a project is known by when its path changes.

    Its folder's inode stays when it is moved. Its first commit and its place in the repository stay when it is cloned.
    """
    try:
        marks = [f"inode {root.stat().st_ino}"]
    except OSError:
        return []
    first_commits = git(root, "rev-list", "--max-parents=0", "HEAD").split()
    place = git(root, "rev-parse", "--show-prefix") if first_commits else ""
    return marks + [f"git {short_hash(commit, place, length=16)}" for commit in first_commits]


class Project:
    """The project that is asking."""

    def __init__(self, root: Path, store: Store) -> None:
        self.root = root
        self.store = store
        self._marks_of = cache(marks_of)

    def is_same(self, root: str, marks: list[str]) -> bool:
        """Say whether a project that the store recorded is this one, though it may have been moved or cloned."""
        other = Path(root)
        if other == self.root:
            return True
        if self.store.path.is_relative_to(self.root):  # the store may have been moved or copied with the project
            its_store = other / self.store.path.relative_to(self.root)
            if not os.path.exists(other) or os.path.exists(its_store):
                return True
        marks = marks or self._marks_of(other)  # release 0.1 recorded none
        return not marks or not set(marks).isdisjoint(self._marks_of(self.root))


@dataclass(frozen=True)
class Owner:
    """A sweep as the owner of launches.

    A sweep is named by its file's stem unless it says otherwise, so `llama/lr.yaml` and `t5/lr.yaml` keep their
    launches in one folder of the store. They may share workers, but neither counts or cancels the other's runs.
    """

    project: Project
    name: str
    file: str  # relative to the project's root

    @classmethod
    def of(cls, store: Store, launch: Launch, ancestor: str | None = None) -> "Owner":
        """Return a launch's own sweep, or one of that sweep's ancestors."""
        manifest = launch.manifest
        project = Project(Path(manifest.locations["root"]), store)
        return cls(project, ancestor or manifest.sweep, manifest.terms(ancestor).file)

    def launches(self, seen: dict[str, Launch] | None = None) -> list[Launch]:
        """List its launches, oldest first. A caller that asks often passes `seen`, so that none is read twice."""
        seen = {} if seen is None else seen
        launches = (seen.setdefault(launch.id, launch) for launch in self.project.store.launches(self.name))
        return [launch for launch in launches if self.owns(launch)]

    def descendant_launches(self) -> list[Launch]:
        """List the launches of later sweeps whose chains lead through this one."""
        found = []
        for launch in self.project.store.descendant_launches(self.name):
            is_in_chain = launch.is_readable() and self.name in launch.manifest.ancestors
            if is_in_chain and self._is_named_by(launch.manifest, self.name, launch.manifest.terms(self.name).file):
                found.append(launch)
        return found

    def owns(self, launch: Launch) -> bool:
        if not launch.is_readable():  # it is in this name's folder, and nothing more is known
            return True
        return self._is_named_by(launch.manifest, launch.manifest.sweep, launch.manifest.file)

    def _is_named_by(self, manifest: Manifest, name: str, file: str) -> bool:
        root = manifest.locations["root"]
        # A project that is no longer there may be this one, moved to another disk.
        is_another_project = not self.project.is_same(root, manifest.project_marks) and os.path.exists(root)
        if name != self.name or is_another_project:
            return False
        if file == self.file:
            return True
        share_only_a_stem = Path(file).stem == Path(self.file).stem == self.name
        was_moved = not os.path.exists(self.project.root / file)
        return was_moved or not share_only_a_stem
