"""The settings files that a trainer reads for itself: what each says, and which of them a run names.

Their content is not part of the run's id, so an edit to one would mislabel the run. `Opened` knows which of
them a Python program opened. For other programs, the names in the command and in its scripts must do.
"""

import configparser
import hashlib
import importlib.util
import json
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

import yaml

from sweep_tool.run.attempt.named_paths import NamedPaths, without_comments
from sweep_tool.run.metrics.paths import OPENED_LOG
from sweep_tool.store.files import NOT_FOUND
from sweep_tool.store.runs import Attempt
from sweep_tool.store.sources import MAX_FILE, SETTINGS

# The files that a trainer's Python processes really opened, as `run/metrics/hook/` recorded them.


class Opened:
    def __init__(self, attempt: Attempt, paths_named: NamedPaths) -> None:
        self.attempt, self.paths_named = attempt, paths_named
        self.times: dict[Path, int] = {}  # when each file that was read had last changed
        self.written: set[Path] = set()
        for node in range(paths_named.run.resources.nodes):
            with suppress(*NOT_FOUND):
                for line in os.fsdecode(attempt.file(OPENED_LOG, node).read_bytes()).splitlines():
                    self._add(line)

    def _add(self, line: str) -> None:
        with suppress(ValueError):  # a torn line
            use, changed, path = line.split(" ", 2)
            if use == "w":
                self.written.add(Path(path))
            else:
                source = importlib.util.source_from_cache(path) if path.endswith(".pyc") else path
                self.times.setdefault(Path(source), int(changed))

    @property
    def is_known(self) -> bool:
        """It is not, for a program in another language, or under `python -S` or `-I`."""
        return bool(self.times)

    @cached_property
    def read(self) -> dict[str, Path]:
        """The files of the project and of its `paths` that were only read, by their names in the project."""
        return {name: path for path in self.times if path not in self.written and (name := self._name(path))}

    def in_project(self, path: Path) -> Path:
        """Return a path in the run's working folder as the snapshot has it."""
        if not path.is_relative_to(self.attempt.cwd_levels[-1]):
            return path
        return self.paths_named.snapshot.path / os.path.relpath(path, self.attempt.cwd)

    def has_changed(self, path: Path) -> bool:
        with suppress(OSError):
            return path.stat().st_mtime_ns != self.times[path]
        return False

    def _name(self, path: Path) -> str | None:
        paths_named, real = self.paths_named, path.resolve()
        if real.is_relative_to(self.attempt.run.resolve()):  # the run's own
            return None
        if path.is_relative_to(self.attempt.cwd_levels[-1]):
            name: str | None = os.path.relpath(path, self.attempt.cwd)
        else:
            name = paths_named.name_of(path)
        places = [str(place) for key, place in paths_named.values.items() if key.startswith("paths.")]
        if name is None or (os.path.isabs(name) and not any(map(path.is_relative_to, places))):
            return None
        is_hidden = any(part.startswith(".") and part != ".." for part in Path(name).parts)  # such as a cache
        return None if is_hidden and not os.path.isabs(name) else name


# The main part.

_PATH = re.compile(rf"(?<![\w./@+-])[\w./@+-]{{1,300}}(?:{'|'.join(map(re.escape, sorted(SETTINGS)))})\b")
_CONFIG_FLAG = re.compile(r"config|cfg|^cn$", re.I)
_RESULT_FLAG = re.compile(r"(.*[._-])?(out|output|save|log|results?|metrics)([_-]?(path|file))?", re.I)
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_UNORDERED = "u"  # begins a digest for which the order of keys does not count. In earlier releases it did.
MAX_SETTINGS = 200  # files, for one run


def digest_settings(path: Path, like: str = _UNORDERED) -> str | None:
    """Hash what a settings file says, so that comments, spacing and the order of keys are no change.

    Return None if it is absent. `like` is a digest that the result will be compared with.
    """
    try:
        data = path.read_bytes()
    except (*NOT_FOUND, IsADirectoryError):
        return None
    mark = _UNORDERED if like.startswith(_UNORDERED) else ""
    meaning = _unordered_meaning if mark else _meaning
    with suppress(ValueError, RecursionError, yaml.YAMLError, configparser.Error):  # it is then compared byte by byte
        data = meaning(data, path.suffix.lower()).encode()
    return mark + hashlib.sha256(data).hexdigest()[:16]


def _unordered_meaning(data: bytes, suffix: str) -> str:
    if suffix in (".ini", ".cfg"):
        parser = configparser.RawConfigParser()
        parser.optionxform = str  # type: ignore[assignment, method-assign]  # which keeps the keys' case
        parser.read_string(data.decode())
        return json.dumps({name: dict(section) for name, section in parser.items()}, sort_keys=True)
    if suffix not in (".yaml", ".yml"):
        return _meaning(data, suffix)

    @cache  # so that an alias is never expanded
    def digest(node: yaml.Node) -> str:
        value = node.value
        if isinstance(node, yaml.MappingNode):
            value = sorted({digest(key): digest(item) for key, item in node.value}.items())
        elif isinstance(node, yaml.SequenceNode):
            value = list(map(digest, node.value))
        is_quoted_number = bool(getattr(node, "style", None)) and bool(re.match(r"[-+.\d]", str(value)))
        return hashlib.sha256(repr((node.tag, value, is_quoted_number)).encode()).hexdigest()

    return repr([_hydra_header(data), *map(digest, yaml.compose_all(data, _LOADER))])


def _hydra_header(data: bytes) -> list[bytes]:
    return re.findall(rb"^# *@package +(\S+)", data, re.M)


def _meaning(data: bytes, suffix: str) -> str:
    if suffix == ".json":
        return json.dumps(json.loads(data), sort_keys=True)
    if suffix == ".toml":
        return json.dumps(tomllib.loads(data.decode()), sort_keys=True, default=str)
    if suffix in (".yaml", ".yml"):  # as the parser's events, which never expand an alias
        return repr([_hydra_header(data), *map(_event_meaning, yaml.parse(data, _LOADER))])
    raise ValueError(suffix)


def _event_meaning(event: yaml.Event) -> list[object]:
    meaning: list[object] = [type(event).__name__, getattr(event, "anchor", None), getattr(event, "tag", None)]
    if isinstance(event, yaml.ScalarEvent):
        meaning += [event.value, bool(event.style)]  # in quotes, 1 is text
    return meaning


def settings_named(paths_named: NamedPaths, sweep_file: str, *, reads_python: bool = True) -> dict[str, Path]:
    """Find the settings files that a run names. Return where the trainer finds each, by its name in the project.

    Unless it `reads_python`, what only the text of a Python script names is left out.
    """
    given = list(_given(paths_named))
    scripts = {path: text for path, text in paths_named.script_texts.items() if reads_python or path.suffix != ".py"}
    waiting = [*given, *_in_scripts(paths_named, scripts, given)]
    if reads_python:
        waiting += _chosen_by_name(paths_named)
    found: dict[str, Path] = {}
    while waiting and len(found) < MAX_SETTINGS:
        path = waiting.pop(0)
        name = paths_named.name_of(path)
        if name and name not in found and name != sweep_file and is_settings_file(path):
            found[name] = path
            for written in _PATH.findall(without_comments(path.read_text(errors="replace"))):
                waiting += [path.parent / written, paths_named.snapshot.path / written]
    return without_inputs(found, paths_named)


def without_inputs(files: dict[str, Path], paths_named: NamedPaths) -> dict[str, Path]:
    """Leave out the files that the run's id covers."""
    inputs = {paths_named.name_of(Path(path)) for path in paths_named.freezer.inputs}
    return {name: path for name, path in files.items() if name not in inputs}


def is_settings_file(path: Path) -> bool:
    if path.suffix.lower() not in SETTINGS or not os.path.isfile(path):
        return False
    return os.access(path, os.R_OK) and path.stat().st_size <= MAX_FILE


def _given(paths_named: NamedPaths) -> Iterator[Path]:
    """Yield the paths that the command, args and variables may name. The caller sees which of them exist."""
    for key, text in paths_named.all:
        if _RESULT_FLAG.fullmatch(key):
            continue
        yield from (paths_named.snapshot.path / path for path in (text, *_PATH.findall(text)))
        if _CONFIG_FLAG.search(key) and not paths_named.is_built_in:
            yield from _ending_in(paths_named, text)


def _chosen_by_name(paths_named: NamedPaths) -> Iterator[Path]:
    """Yield the files that args choose from a folder of their own name, as `net=big` does `conf/net/big.yaml`."""
    for key, text in paths_named.all:
        if key and not paths_named.is_built_in:
            yield from _ending_in(paths_named, f"{re.split(r'[./]', key)[-1]}/{text}")


def _ending_in(paths_named: NamedPaths, tail: str) -> Iterator[Path]:
    """Yield the project's settings files whose paths end so, with or without their suffix."""
    for name in paths_named.snapshot.settings:
        if tail in name and any(f"/{each}".endswith(f"/{tail}") for each in (name, os.path.splitext(name)[0])):
            yield paths_named.snapshot.path / name


def _in_scripts(paths_named: NamedPaths, scripts: dict[Path, str], given: list[Path]) -> Iterator[Path]:
    """Yield what the scripts name, unless it seems to be a default that the run has replaced."""
    top, chosen_in = paths_named.snapshot.path, {path.parent for path in given if is_settings_file(path)}
    for script, text in scripts.items():
        for line in text.splitlines():
            for written in _PATH.findall(line):
                for path in (top / written.lstrip("/"), script.parent / written.lstrip("/"), top / written):
                    if "default" not in line or path.parent not in chosen_in:
                        yield path
                # As in os.path.join("configs", "base.json").
                yield from (path for path in _ending_in(paths_named, written) if path.parent.name in line)
