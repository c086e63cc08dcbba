"""The values of one point, evaluated on demand as one dependency graph."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from sweep_tool.errors import Origin, Problems, SweepError, closest, suggest
from sweep_tool.planning.files import Files
from sweep_tool.spec.axes import PLACEHOLDERS, SECTIONS
from sweep_tool.spec.conf import THEIR_TRAINER
from sweep_tool.spec.language.expressions import Expression, UnknownName, UnsetName
from sweep_tool.spec.language.functions import MAX_COST, size_of
from sweep_tool.spec.language.values import Key, PickedFile, mark
from sweep_tool.spec.tree import LAZY, Found, Lazy, find

# Each can be written ${run.NAME}, and is filled in when an attempt starts.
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
    "match",
    "wildcard",
    "parent",
    "step",
    "flags",
    "config",
)
MAX_CHAIN = 60  # values that each wait for the next

_ABSENT = object()  # None cannot say this, since null is a value


class Scope:
    """Gives the names in references and expressions their values at one point."""

    def __init__(
        self,
        tree: dict[str, Any],
        choices: dict[Key, str],
        files: Files,
        reads: set[Key],
        options: Callable[[str], list[str]],
    ) -> None:
        self.tree = tree
        self.choices = choices  # the file taken from each group of conf/
        self.files = files
        self.reads = reads  # every key that something asked for, shared by all points
        self.options = options  # the files in a folder of conf/
        self.known: dict[int, Any] = {}  # the value of each lazy node that has been evaluated, by the node's id
        self.pending: list[Lazy] = []  # the nodes being evaluated, each waiting for the next

    def value(self, node: Any) -> Any:
        """Return a part of the tree with its references and expressions evaluated."""
        kind = type(node)  # quicker than isinstance, and this runs for every value of every point
        if kind is dict:
            return {name: self.value(item) for name, item in node.items()}
        if kind is list:
            return [self.value(item) for item in node]
        if kind not in LAZY:
            return node
        if id(node) in self.known:
            return self.known[id(node)]
        if node in self.pending:
            raise _cycle_error(self.pending[self.pending.index(node) :])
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
        """Evaluate the whole tree. If that fails, raise the problems of every value, not only the first."""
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
        """Return the value under a key, and note that the key was read."""
        self.reads.add(key)
        head = key[0]
        if head == "paths" or (head in PLACEHOLDERS and head not in self.tree):
            placeholder = self._placeholder(key)
            if placeholder is not None:
                return placeholder
        node, rest = find(self.tree, key)
        if rest:
            node, rest = self._find_elsewhere(key) or (node, rest)
        if not rest:
            node = self.value(node)
        elif not isinstance(node, dict):  # the rest lies inside a computed value or a list
            node, rest = _find_in_value(self.value(node), rest)
        if rest:
            return self._fallback(key, node, rest)
        if isinstance(node, dict) and key in self.choices:
            node = PickedFile(node)
            node.name = self.choices[key]
        return node

    def _find_elsewhere(self, key: Key) -> Found | None:
        """Look for a key that stands dotted beside a plain value, or in another program's own group `trainer`."""
        for other in ((".".join(key),), (THEIR_TRAINER, *key[1:]) if key[0] == "trainer" else key):
            found = find(self.tree, other)
            if not found.rest:
                self.reads.add(other)
                return found
        return None

    def _placeholder(self, key: Key) -> str | None:
        """Return the placeholder that a key names, or None if it names none."""
        head, *below = key
        if head in ("root", "python"):
            return None if below else mark(head)
        names = RUN_NAMES if head == "run" else [*self._paths(), *self.files.inherited_paths]
        dotted = ".".join(key)
        if len(below) != 1 or below[0] not in names:
            hint = suggest(dotted, [f"{head}.{name}" for name in names]) or "; define it under paths"
            raise UnknownName(f"unknown name '{dotted}'{hint}")
        return mark(dotted)

    def _fallback(self, key: Key, parent: Any, rest: Key) -> Any:
        """Find a value for a key that the tree lacks. The key led as far as `parent`, and `rest` was not in it."""
        if key in self.choices:  # a file whose package lies elsewhere
            return self.choices[key]
        if not isinstance(parent, dict):  # a default would hide that the user put text where a mapping belongs
            raise self._under_plain_value(key, parent, rest)
        derived = find(self.tree, ("trainer", "derive", *key))
        if not derived.rest and isinstance(derived.value, str):
            return self.value(_expression(derived.value, ".".join(key)))
        default = find(self.tree, ("trainer", "defaults", *key))
        if not default.rest:
            return self.value(default.value)
        raise UnsetName(_not_in_mapping(key, tuple(parent), rest))

    def _under_plain_value(self, key: Key, parent: Any, rest: Key) -> UnsetName:
        name, parent_name = ".".join(key), ".".join(key[: -len(rest)])
        options = self.options(parent_name.replace(".", "/"))
        hint = f" and picks no file of conf/{suggest(str(parent), options)}" if options else ""
        return UnsetName(f"'{name}' has no value, since {parent_name} is {parent!r}{hint}")

    def _paths(self) -> Any:
        return self.tree.get("paths") or {}

    def locations(self) -> dict[str, str]:
        return self.files.locations(lambda: self.value(self._paths()))

    def variable(self, name: str) -> str | None:
        return self.files.variable(name)

    def read(self, path: str) -> str:
        return self.files.read(path, self.locations())

    def glob(self, pattern: str) -> list[str]:
        return self.files.glob(pattern, self.locations())


@lru_cache
def _expression(text: str, name: str) -> Expression:
    return Expression(text, Origin("the trainer's description", key=f"derive.{name}"))


def _cycle_error(cycle: list[Lazy]) -> SweepError:
    origins = sorted((node.origin for node in cycle), key=lambda origin: origin.line or 0)
    names = " and ".join(origin.key for origin in origins)
    fault = "need each other" if len(origins) > 1 else "needs itself"
    return origins[0].error(f"a cycle: {names} {fault}")


@lru_cache  # `oc.select` may miss at every point, and the search for a near name is slow
def _not_in_mapping(key: Key, siblings: tuple[str, ...], rest: Key) -> str:
    """Return the message for a key that led to a mapping of these `siblings`, none of which begins `rest`."""
    name, parent_name = ".".join(key), ".".join(key[: -len(rest)])
    if parent_name:
        prefix, candidates = f"{parent_name}.", list(siblings)
    else:
        prefix, candidates = "", [sibling for sibling in siblings if sibling not in SECTIONS]
    if match := closest(rest[0], candidates):
        hint = f"did you mean '{prefix}{match}'?"
    elif name.isupper():
        hint = f"for an environment variable write ${{oc.env:{name}}}, or ${name} in a shell line"
    else:
        hint = "give it a value under params (null leaves its flag out)"
    return f"'{name}' has no value; {hint}"


def _find_in_value(value: Any, key: Key) -> Found:
    """Follow a key through mappings and lists as far as it goes."""
    for index, name in enumerate(key):
        child = _child(value, name)
        if child is _ABSENT:
            return Found(value, rest=key[index:])
        value = child
    return Found(value, rest=())


def _child(value: Any, name: str) -> Any:
    if isinstance(value, dict):
        return value.get(name, _ABSENT)
    if isinstance(value, list) and name.isdecimal() and int(name) < len(value):
        return value[int(name)]
    return _ABSENT
