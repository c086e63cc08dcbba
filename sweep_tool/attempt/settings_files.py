"""The settings files that a trainer reads for itself, as far as its run names them.

Their content is not part of the run's id, so an edit to one would mislabel the run. A file that nothing names is left
out, or every edit to any of the project's settings would raise a false alarm.
"""

import hashlib
import json
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import yaml

from sweep_tool.attempt.mentions import Mentions
from sweep_tool.store.files import NOT_FOUND
from sweep_tool.store.sources import MAX_FILE, SETTINGS

_PATH = re.compile(rf"(?<![\w./@+-])[\w./@+-]{{1,300}}(?:{'|'.join(map(re.escape, sorted(SETTINGS)))})\b")
_CONFIG_FLAG = re.compile(r"config|cfg|^cn$", re.I)
_RESULT_FLAG = re.compile(r"(.*[._-])?(out|output|save|log|results?|metrics)([_-]?(path|file))?", re.I)
_HYDRA_CONFIG = re.compile(r"""config_name\s*=\s*["']([\w./-]+)["']""")
_DEFAULTS_LIST = re.compile(r"^defaults:[ \t]*(\[.*\]|(?:#.*)?(?:\n(?:[ \t#-].*)?)+)", re.M)
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_MAX_NAMED = 200


def digest_settings(path: Path) -> str | None:
    """Hash what a settings file says, so that new comments or spacing are no change. Return None if it is absent."""
    try:
        data = path.read_bytes()
    except (*NOT_FOUND, IsADirectoryError):
        return None
    with suppress(ValueError, RecursionError, yaml.YAMLError):  # one that cannot be parsed is compared byte by byte
        data = _meaning(data, path.suffix.lower()).encode()
    return hashlib.sha256(data).hexdigest()[:16]


def _meaning(data: bytes, suffix: str) -> str:
    if suffix == ".json":
        return json.dumps(json.loads(data), sort_keys=True)
    if suffix == ".toml":
        return json.dumps(tomllib.loads(data.decode()), sort_keys=True, default=str)
    if suffix in (".yaml", ".yml"):  # as the parser's events, which never expand an alias
        hydra_header = re.findall(rb"^# *@package +(\S+)", data, re.M)
        return repr([hydra_header, *map(_event_meaning, yaml.parse(data, _LOADER))])
    raise ValueError(suffix)


def _event_meaning(event: yaml.Event) -> list[object]:
    meaning: list[object] = [type(event).__name__, getattr(event, "anchor", None), getattr(event, "tag", None)]
    if isinstance(event, yaml.ScalarEvent):
        meaning += [event.value, bool(event.style)]  # in quotes, 1 is text
    return meaning


def settings_named(mentions: Mentions, sweep_file: str) -> dict[str, Path]:
    """Find the settings files that a run names. Return where the trainer finds each, by its name in the project."""
    finder = _Finder(mentions)
    given = list(finder.given())
    waiting = [*given, *finder.in_script(given)]
    found: dict[str, Path] = {}
    while waiting and len(found) < _MAX_NAMED:
        path = waiting.pop(0)
        name = mentions.name_of(path)
        if name and name not in found and name != sweep_file and _is_settings_file(path):
            found[name] = path
            waiting += finder.included_by(path)
    inputs = {mentions.name_of(Path(path)) for path in mentions.freezer.inputs}  # the id covers those
    return {name: path for name, path in found.items() if name not in inputs}


def _is_settings_file(path: Path) -> bool:
    if path.suffix.lower() not in SETTINGS or not os.path.isfile(path):
        return False
    return os.access(path, os.R_OK) and path.stat().st_size <= MAX_FILE


class _Finder:
    """Each method yields paths that may be named files. The caller sees which of them exist."""

    def __init__(self, mentions: Mentions) -> None:
        self.mentions = mentions
        self.cwd = mentions.snapshot.path
        self.keys = {key.replace(".", "/") for key, _ in mentions.all}

    def given(self) -> Iterator[Path]:
        """Yield what the command, args and variables name: by a path, or as Hydra does, by a group and a choice."""
        for key, text in self.mentions.all:
            if _RESULT_FLAG.fullmatch(key):
                continue
            yield self.cwd / text
            yield from (self.cwd / path for path in _PATH.findall(text))
            if key and not self.mentions.is_built_in:
                yield from self._chosen(key, text)

    def _chosen(self, key: str, choice: str) -> Iterator[Path]:
        for path in self._ending_in(choice):
            folder = path.parent.relative_to(self.cwd)
            is_its_group = folder.name == re.split(r"[./]", key)[-1]
            is_in_script = bool(folder.name) and f"{folder}" in self.mentions.script_text
            if is_its_group or is_in_script or _CONFIG_FLAG.search(key):
                yield path

    def _ending_in(self, tail: str) -> Iterator[Path]:
        """Yield the project's settings files whose paths end so, with or without their suffix."""
        for name in self.mentions.snapshot.settings:
            if tail in name and any(f"/{each}".endswith(f"/{tail}") for each in (name, os.path.splitext(name)[0])):
                yield self.cwd / name

    def in_script(self, given: list[Path]) -> Iterator[Path]:
        """Yield what the script itself names, unless it seems to be a default that the run has replaced."""
        text = self.mentions.script_text
        chosen_in = {path.parent for path in given if _is_settings_file(path)}
        folders = [self.cwd, *(script.parent for script in self.mentions.scripts)]
        for line in text.splitlines():
            for written in _PATH.findall(line):
                for path in [*(folder / written.lstrip("/") for folder in folders), Path(self.cwd, written)]:
                    if "default" not in line or path.parent not in chosen_in:
                        yield path
                # As in os.path.join("configs", "base.json").
                yield from (path for path in self._ending_in(written) if path.parent.name in line)
        if not self.keys & {"config-name", "cn"}:
            for name in _HYDRA_CONFIG.findall(text):
                yield from (path for path in self._ending_in(name) if path.parent.name in text)

    def included_by(self, path: Path) -> Iterator[Path]:
        """Yield what a settings file names in turn: by a path, or in a Hydra defaults list."""
        text = path.read_text(errors="replace")
        for written in _PATH.findall(re.sub(r"(?m)(^|\s)#.*", "", text)):
            yield from (path.parent / written, self.cwd / written)
        for group, choice in _hydra_defaults(text):
            if group.lstrip("/") in self.keys:  # the run makes its own choice
                continue
            relative = f"{group}/{choice}" if group else choice
            if relative.startswith("/"):
                yield from self._ending_in(relative.lstrip("/"))
            else:
                yield path.parent / f"{relative.removesuffix('.yaml')}.yaml"


def _hydra_defaults(text: str) -> Iterator[tuple[str, str]]:
    """Yield the group and choice of each entry in a defaults list. An entry that names a file has no group."""
    section = _DEFAULTS_LIST.search(text)
    entries = None
    with suppress(yaml.YAMLError, RecursionError, ValueError):
        entries = yaml.load(section.group(), _LOADER)["defaults"] if section else None
    for entry in entries if isinstance(entries, list) else []:
        if isinstance(entry, str):
            yield "", _without_package(entry)
        elif isinstance(entry, dict):
            for key, chosen in entry.items():
                group = _without_package(re.sub(r"^((override|optional) +)+", "", str(key)))
                choices = chosen if isinstance(chosen, list) else [chosen]
                yield from ((group, choice) for choice in choices if isinstance(choice, str))


def _without_package(name: str) -> str:
    name, _, _ = name.partition("@")
    return name
