"""The programs that an attempt ran, each with a digest for which comments, docstrings and layout do not count."""

import ast
import hashlib
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sweep_tool.run.attempt.named_paths import NamedPaths, without_comments
from sweep_tool.run.attempt.settings_files import Opened
from sweep_tool.store.cache import Cache
from sweep_tool.store.launches import Manifest
from sweep_tool.store.sources import programs_beside, programs_under
from sweep_tool.store.store import Store

_LIKE_C = (".c", ".cc", ".cpp", ".h", ".hpp", ".cu", ".cuh", ".js")
_WORD = re.compile(r"[\w-]+")
_FILE_NAME = re.compile(r"[\w.-]+")
_SLOW_TO_PARSE = 100_000  # bytes


def digest_program(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def _meaning(content: bytes, suffix: str) -> str:
    if suffix == ".py":
        with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
            return _without_docstrings(ast.parse(content))
    mark = "//" if suffix in _LIKE_C else "--" if suffix == ".lua" else "#(?!!)"
    lines = []
    for line in content.decode(errors="replace").splitlines():
        may_be_quoted = re.match(rf"""((?!{mark}).)*["']""", line)
        lines.append((line if may_be_quoted else re.sub(rf"(^|\s){mark}.*", "", line)).strip())
    return "\n".join(filter(None, lines))


def _without_docstrings(tree: ast.Module) -> str:
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            node.body = [each for each in node.body if not (isinstance(each, ast.Expr) and _is_constant(each))]
    return ast.unparse(tree)


def _is_constant(statement: ast.Expr) -> bool:
    return isinstance(statement.value, ast.Constant)


@dataclass
class _Meanings:
    by_digest: dict[str, str]


_known = _Meanings({})


def meanings_of(programs: dict[str, bytes], store: Store) -> dict[str, str]:
    """Parsing a large framework takes seconds, so workers share what they have found."""
    new = {name: content for name, content in programs.items() if digest_program(content) not in _known.by_digest}
    cache = Cache(store, "meanings", _Meanings) if sum(map(len, new.values())) > _SLOW_TO_PARSE else None
    if cache and (saved := cache.load()):
        _known.by_digest |= saved.by_digest
    for name, content in new.items():
        if digest_program(content) not in _known.by_digest:
            meaning = _meaning(content, os.path.splitext(name)[1].lower())
            _known.by_digest[digest_program(content)] = digest_program(meaning.encode(errors="replace"))
    if cache:
        cache.save(_known)
    return {name: _known.by_digest[digest_program(content)] for name, content in programs.items()}


def read_program(path: Path) -> bytes | None:
    with suppress(OSError):
        return path.read_bytes()
    return None


class Programs:
    """Make it before the trainer starts, since code outside the snapshot may be edited while it runs."""

    def __init__(self, paths_named: NamedPaths, manifest: Manifest) -> None:
        self.paths_named = paths_named
        self._outside = {path: read_program(path) for path in _outside_the_snapshot(paths_named, manifest)}
        self._at_start = self._outside | {path: read_program(path) for path in paths_named.scripts}

    def used(self, opened: Opened) -> dict[str, bytes]:
        """Return the programs that Python opened, and those that the command or a used program mentions, by name."""
        named, snapshot = self.paths_named, self.paths_named.snapshot
        if named.is_built_in:
            return {}
        others = [*(snapshot.path / name for name in snapshot.programs), *self._outside]
        found = [*named.scripts, *(path for path in opened.read.values() if path.suffix == ".py")]
        if opened.is_known:
            imported = {os.path.realpath(path) for path in opened.times if path.suffix == ".py"}
            found += [path for path in self._outside if os.path.realpath(path) in imported]
            others = [path for path in others if path.suffix != ".py"]
        used: dict[Path, bytes | None] = {}  # None if it could not be read, which is no sign of an edit
        text = " ".join(text for _, text in named.all)
        while found or text:
            contents = {path: self._at_start.get(path) or read_program(path) for path in found}
            used |= contents
            text += "\n".join(without_comments(each.decode(errors="replace")) for each in contents.values() if each)
            mentioned = _mentioned([path for path in others if path not in used], text, by_stem=not opened.is_known)
            found, text = mentioned, ""
        names = {path: named.portable_name(opened.in_project(path)) for path in used}
        return {name: content for path, content in used.items() if (name := names[path]) and content is not None}


def _mentioned(programs: list[Path], text: str, *, by_stem: bool) -> list[Path]:
    """An import names a file without its suffix, and a package by its folder."""
    if not programs:
        return []
    names, words = set(_FILE_NAME.findall(text)), set(_WORD.findall(text) if by_stem else ())
    stems = {path: path.parent.name if path.stem.startswith("__") else path.stem for path in programs}
    return [path for path in programs if path.name in names or stems[path] in words]


def _outside_the_snapshot(paths_named: NamedPaths, manifest: Manifest) -> Iterator[Path]:
    """Yield the programs behind the project's links, around the command's scripts, and on its PYTHONPATH."""
    snapshot = paths_named.snapshot
    for link in (snapshot.path / name for name in manifest.linked_code):
        yield from programs_under(link) if link.is_dir() else [link, *programs_beside(link.resolve())]
    checkouts = [Path(place) for name, place in manifest.locations.items() if name.startswith("paths.")]
    for script in paths_named.scripts:
        if not snapshot.holds_copy(script):
            checkout = next((each for each in checkouts if script.is_relative_to(each)), None)
            yield from programs_under(checkout) if checkout else programs_beside(script)
    for key, text in paths_named.all:
        if key == "PYTHONPATH":
            for folder in (paths_named.freezer.in_snapshot(f"{each}/") for each in text.split(os.pathsep)):
                if not snapshot.holds_copy(folder):
                    yield from programs_under(folder)
