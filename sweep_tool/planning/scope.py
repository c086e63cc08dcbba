"""The values of one point, evaluated on demand as one dependency graph."""

import os
from collections.abc import Callable
from typing import Any

from sweep_tool.errors import Problems, SweepError, closest, suggest
from sweep_tool.language.expressions import MAX_COST, UnknownName, size_of
from sweep_tool.language.values import Choice, Key, mark
from sweep_tool.planning.files import Files
from sweep_tool.sweepfile.axes import SECTIONS
from sweep_tool.sweepfile.tree import LAZY, find

RUN_NAMES = (
    "dir",
    "id",
    "sweep",
    "cpus",
    "port",
    "master",
    "node",
    "nodes",
    "checkpoint",
    "parent",
    "step",
    "flags",
    "config",
)
MAX_CHAIN = 60  # values that each wait for the next


class Scope:
    def __init__(
        self,
        tree: dict[str, Any],
        choices: dict[Key, str],
        files: Files,
        reads: set[Key],
        options: Callable[[str], list[str]],
    ) -> None:
        self.tree = tree
        self.choices = choices
        self.files = files
        self.reads = reads  # every key that something asked for, shared by all points
        self.options = options  # the files in a folder of conf/
        self.known: dict[int, Any] = {}
        self.pending: list[Any] = []

    def value(self, node: Any) -> Any:
        kind = type(node)
        if kind is dict:
            return {name: self.value(item) for name, item in node.items()}
        if kind is list:
            return [self.value(item) for item in node]
        if kind not in LAZY:
            return node
        if id(node) in self.known:
            return self.known[id(node)]
        if node in self.pending:
            cycle = sorted(self.pending[self.pending.index(node) :], key=lambda other: other.origin.line or 0)
            names = " and ".join(other.origin.key for other in cycle)
            raise cycle[0].origin.error(f"a cycle: {names} {'need each other' if cycle[1:] else 'needs itself'}")
        if len(self.pending) > MAX_CHAIN:
            raise self.pending[0].origin.error(f"starts a chain of more than the limit of {MAX_CHAIN} references")
        self.pending.append(node)
        try:
            result = self.known[id(node)] = node.evaluate(self)
        finally:
            self.pending.pop()
        if isinstance(result, list | dict) and size_of(result, MAX_COST) > MAX_COST:
            raise node.origin.error(f"expands to more than the limit of {MAX_COST:,} values")
        return result

    def all_values(self) -> dict[str, Any]:
        try:
            return self.value(self.tree)
        except SweepError:
            problems = Problems()
            self._check_each(self.tree, problems)
            problems.check()
            raise

    def _check_each(self, node: Any, problems: Problems) -> None:
        if isinstance(node, dict):
            for item in node.values():
                self._check_each(item, problems)
        else:
            with problems.collect():
                self.value(node)

    def lookup(self, key: Key) -> Any:
        self.reads.add(key)
        if key[0] not in self.tree or key[0] == "paths":
            placeholder = self._placeholder(key)
            if placeholder is not None:
                return placeholder
        node, rest = find(self.tree, key)
        if rest and not isinstance(node, dict):  # the rest lies inside a computed value or a list
            node = self.value(node)
            while rest and (inner := _child(node, rest[0])) is not _ABSENT:
                node, rest = inner, rest[1:]
        elif not rest:
            node = self.value(node)
        if rest:
            return self._fallback(key, node, rest)
        if isinstance(node, dict) and key in self.choices:
            node = Choice(node)
            node.name = self.choices[key]
        return node

    def _placeholder(self, key: Key) -> str | None:
        if key in (("root",), ("python",)):
            return mark(key[0])
        if key[0] not in ("run", "paths"):
            return None
        names = RUN_NAMES if key[0] == "run" else self.tree.get("paths") or {}
        if len(key) != 2 or key[1] not in names:
            hint = suggest(".".join(key), [f"{key[0]}.{name}" for name in names]) or "; define it under paths"
            raise UnknownName(f"unknown name '{'.'.join(key)}'{hint}")
        return mark(".".join(key))

    def _fallback(self, key: Key, parent: Any, rest: Key) -> Any:
        if key in self.choices:  # a file whose package lies elsewhere
            return self.choices[key]
        default, beyond = find(self.tree, ("trainer", "defaults", *key))
        if not beyond and isinstance(parent, dict):  # not when the user has put text where a mapping belongs
            return self.value(default)
        name, above = ".".join(key), ".".join(key[: -len(rest)])
        if not isinstance(parent, dict):
            options = self.options(above.replace(".", "/"))
            hint = f" and picks no file of conf/{suggest(str(parent), options)}" if options else ""
            raise UnknownName(f"'{name}' has no value, since {above} is {parent!r}{hint}")
        siblings = [sibling for sibling in parent if above or sibling not in SECTIONS]
        if match := closest(rest[0], siblings):
            hint = f"did you mean '{f'{above}.' if above else ''}{match}'?"
        elif name.isupper():
            hint = f"for an environment variable write ${{oc.env:{name}}}, or ${name} in a shell line"
        else:
            hint = "give it a value under params (null leaves its flag out)"
        raise UnknownName(f"'{name}' has no value; {hint}")

    def locations(self) -> dict[str, str]:
        return self.files.locations(lambda: self.value(self.tree.get("paths") or {}))

    def variable(self, name: str) -> str | None:
        self.files.variables.add(name)
        return os.environ.get(name)

    def read(self, path: str) -> str:
        return self.files.read(path, self.locations())

    def glob(self, pattern: str) -> list[str]:
        return self.files.glob(pattern, self.locations())


_ABSENT = object()


def _child(value: Any, name: str) -> Any:
    if isinstance(value, dict):
        return value.get(name, _ABSENT)
    if isinstance(value, list) and name.isdecimal() and int(name) < len(value):
        return value[int(name)]
    return _ABSENT
