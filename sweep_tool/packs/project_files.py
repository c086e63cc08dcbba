"""The project's files that go into a pack: its sweep files, all that those read, and its programs."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import yaml

from sweep_tool.errors import first_few
from sweep_tool.packs.format import MAX_FILE, OUTSIDE, PLAIN_PATH, PROJECT, PackedFile
from sweep_tool.packs.scrubbing import Scrubber
from sweep_tool.packs.study import Study, expected_file, renamed
from sweep_tool.packs.surroundings import surroundings
from sweep_tool.planning.as_packed import AsPacked, as_packed_file
from sweep_tool.planning.plan import Plan
from sweep_tool.run.attempt.named_paths import located
from sweep_tool.spec.secrets import is_only_a_variable
from sweep_tool.spec.yaml_file import Location
from sweep_tool.store.files import files_under, folder_name
from sweep_tool.store.sources import SETTINGS

_ADDRESS = "${oc.env:SWEEP_NOTIFY}"  # replaces a `notify.url` that is written out
_WITH_SECRETS = (
    "a secret in {} is hidden in the pack. If the secret is a parameter, the unpacked runs show only under --all; "
    "pass secrets in environment variables"
)
NAMES_A_FOLDER = "{} names a folder of this machine; the pack keeps that path, since changing it could change the runs"


class ProjectFiles:
    def __init__(self, study: Study, scrubber: Scrubber) -> None:
        self.study, self.scrubber, self.root = study, scrubber, study.root
        self.locations = {name: place for plan in study.plans for name, place in plan.planner.locations.items()}
        # What lies outside the project is moved into it: the folders of `paths`, and the files of `target.known`.
        paths = {Path(place): name.removeprefix("paths.") for name, place in self.locations.items() if "." in name}
        known = [path for plan in study.plans for path in plan.sweep.known_paths]
        self._moved = {place: f"{OUTSIDE}/{folder_name(name)}" for place, name in paths.items() if place.is_absolute()}
        self._moved |= {path: f"{OUTSIDE}/known-{number}/{path.name}" for number, path in enumerate(known, 1)}
        self._remarks: dict[str, list[str]] = defaultdict(list)  # for each note, the files that it is about

    def _new_name(self, path: Path) -> str | None:
        """Return where a file or folder is in the packed project. None means that it has no place there."""
        if path.is_relative_to(self.root):
            return str(path.relative_to(self.root))
        return renamed(path, self._moved) or self.study.through_a_link(path)

    def files(self) -> list[PackedFile]:
        """Read the files. Afterwards, `notes` says which are not as they are here."""
        copies = {path: self._copy(path, content) for path, content in self._read()}
        copies |= {path: self._copy(path, content) for path, content in self._surroundings(copies)}
        by_name = {self._new_name(path): path for path in copies}  # a link and its target have one name
        return [PackedFile(f"{PROJECT}/{name}", copies[at], os.access(at, os.X_OK)) for name, at in by_name.items()]

    def notes(self) -> list[str]:
        return [remark.format(first_few(names, limit=5)) for remark, names in self._remarks.items()]

    def _copy(self, path: Path, content: bytes) -> bytes:
        copy, name = self.scrubber.without_secrets(content, path.name), self._new_name(path) or ""
        if copy != content:
            self._remarks[_WITH_SECRETS].append(name)
        if self.scrubber.without_places(copy) != copy:
            self._remarks[NAMES_A_FOLDER].append(name)
        return copy

    def _read(self) -> Iterator[tuple[Path, bytes]]:
        """Yield the content of each wanted file that a pack can hold."""
        plans = {plan.sweep.path: plan for plan in reversed(self.study.plans)}
        for path in sorted({Path(os.path.normpath(path)) for path in self._wanted()} - set(map(as_packed_file, plans))):
            name = self._new_name(path)
            if name is None:
                self._remarks["the pack lacks {}, which is outside the project and its `paths`"].append(str(path))
            elif not PLAIN_PATH.fullmatch(name):
                self._remarks["the pack lacks {}, which is hidden"].append(name)
            elif path.stat().st_size > MAX_FILE:
                self._remarks[f"the pack lacks {{}}, which is over {MAX_FILE >> 20} MB"].append(name)
            else:
                yield path, self._portable_text(plans[path]).encode() if path in plans else path.read_bytes()

    def _surroundings(self, copies: dict[Path, bytes]) -> list[tuple[Path, bytes]]:
        """Return a file for each sweep that found something that the `copies` do not hold."""
        plans = self.study.plans
        paths = [path for path in dict.fromkeys(plan.sweep.path for plan in plans) if path in copies]
        found = {path: surroundings([plan for plan in plans if plan.sweep.path == path], copies) for path in paths}
        return [
            (as_packed_file(path), each.model_dump_json(indent=2, exclude_defaults=True).encode())
            for path, each in found.items()
            if each != AsPacked()
        ]

    def _wanted(self) -> Iterator[Path]:
        yield from (plan.sweep.path for plan in self.study.plans)
        yield from self._read_by_plans()
        yield from filter(os.path.isfile, (located(name, self.locations) for name in self._used))
        conf = (path for path in files_under(self.root / "conf") if path.suffix.lower() in SETTINGS and path.is_file())
        yield from (path for path in conf if PLAIN_PATH.fullmatch(str(path.relative_to(self.root))))
        yield from (self.root / path for path in self.study.sources if self.is_wanted_source(path))

    def _read_by_plans(self) -> Iterator[Path]:
        for plan in self.study.plans:
            yield from plan.planner.files.paths

    def is_wanted_source(self, relative: Path) -> bool:
        """Programs are. Settings files may be anything, so only those in the folders from which runs have read some.

        What git ignores is often private, so it is wanted only if a run used it.
        """
        if relative in self.study.ignored:
            return str(relative) in self._used or relative in self._settings
        if relative.suffix.lower() not in SETTINGS or relative.parts[0] == "conf":
            return True
        return relative in self._settings or (len(relative.parts) > 1 and relative.parent in self._settings_folders)

    @cached_property
    def _used(self) -> set[str]:
        return {name for receipt in self.study.receipts.values() for name in (*receipt.programs, *receipt.settings)}

    @cached_property
    def _settings(self) -> set[Path]:
        opened = (self.root / name for receipt in self.study.receipts.values() for name in receipt.settings)
        return {Path(os.path.relpath(path, self.root)) for path in (*self._read_by_plans(), *opened)}

    @cached_property
    def _settings_folders(self) -> set[Path]:
        return {path.parent for path in self._settings} - {
            Path(plan.sweep.relative_path).parent for plan in self.study.plans
        }

    def _portable_text(self, plan: Plan) -> str:
        """Return a sweep file's text, without the values that work only here. None of those is part of a run's id."""
        sweep = plan.sweep
        changes: dict[Location, str | None] = {}
        for name, written in (sweep.file.data.get("paths") or {}).items():
            place = Path(self.locations.get(f"paths.{name}", ""))
            new = self._new_name(place) if place.is_absolute() else None  # it may be a URL
            if new and os.path.normpath(str(written).replace("${root}", ".")) != new:
                changes["paths", name] = new
        folder = os.path.dirname(self._new_name(sweep.path) or "")
        for number, path in enumerate(sweep.known_paths):
            changes["target", "known", number] = os.path.relpath(self._new_name(path) or "", folder or ".")
        if sweep.spec.expect:
            expected = expected_file(plan)
            changes["expect",] = os.path.relpath(expected, sweep.path.parent) if expected else None
        if sweep.spec.notify and sweep.spec.notify.url and not is_only_a_variable(sweep.spec.notify.url):
            changes["notify", "url"] = _ADDRESS
        return _with_values(sweep.file.text, changes)


def _with_values(text: str, changes: dict[Location, str | None]) -> str:
    """Replace some values of a YAML text, and keep its comments and layout."""
    top = yaml.compose(text, yaml.SafeLoader)
    nodes = {node: value for location, value in changes.items() if (node := _scalar_at(top, location))}
    for node in sorted(nodes, key=lambda node: node.start_mark.index, reverse=True):
        if node.value != nodes[node]:
            start = node.start_mark.index
            end = start + len(text[start : node.end_mark.index].rstrip())
            anchor = text[start:end].partition(" ")[0] + " " if text.startswith("&", start) else ""
            text = text[:start] + anchor + json.dumps(nodes[node], ensure_ascii=False) + text[end:]
    return text


def _scalar_at(node: yaml.Node | None, location: Location) -> yaml.ScalarNode | None:
    for part in location:
        if isinstance(node, yaml.MappingNode):
            node = next((value for key, value in node.value if key.value == part), None)
        elif isinstance(node, yaml.SequenceNode) and isinstance(part, int):
            node = node.value[part] if part < len(node.value) else None
        elif part != 0:  # a list of one may be written as that one
            return None
    return node if isinstance(node, yaml.ScalarNode) else None
