"""A point's values before evaluation: nested mappings whose leaves may be references and expressions."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from sweep_tool.errors import Origin
from sweep_tool.roles import COUNT_KEYS
from sweep_tool.spec.language.expressions import Expression, Names
from sweep_tool.spec.language.references import Template
from sweep_tool.spec.language.values import Key, parse_counts
from sweep_tool.spec.yaml_file import Location, YamlFile


@dataclass(frozen=True)
class Missing:
    """`???`: a value that something of higher precedence must give."""

    key: Key
    origin: Origin

    def evaluate(self, names: Names) -> Any:
        name = ".".join(self.key)
        raise self.origin.no_value_error(f"has no value yet; set it in the sweep file, or pass {name}=...")


Lazy = Template | Expression | Missing  # a leaf that has a value only once it is evaluated at a point
LAZY = (Template, Expression, Missing)


@dataclass(frozen=True)
class LeafSource:
    """A place in a file, or on the command line. `source / name` is the place of a key below it."""

    file: YamlFile | Origin
    location: Location = ()

    def __truediv__(self, part: str | int) -> "LeafSource":
        return LeafSource(self.file, (*self.location, part))

    @property
    def origin(self) -> Origin:
        return self.file if isinstance(self.file, Origin) else self.file.origin(*self.location)


def build(value: Any, key: Key, source: LeafSource, *, derived: bool = False) -> Any:
    """Parse the references in a plain value or, if it is `derived`, its expressions."""
    if isinstance(value, dict):
        return {name: build(item, (*key, name), source / name, derived=derived) for name, item in value.items()}
    if key and key[-1] in COUNT_KEYS:
        value = parse_counts(value)
    if isinstance(value, list):
        return [build(item, (*key, str(index)), source / index, derived=derived) for index, item in enumerate(value)]
    if not isinstance(value, str):
        return value
    if derived:
        return Expression(value, source.origin)
    if value == "???":
        return Missing(key, source.origin)
    return Template(value, key, source.origin) if "${" in value else value


def merge(base: Any, over: Any) -> Any:
    """Merge as Hydra does: mappings merge, `???` yields, and all else replaces. Neither argument is changed."""
    if isinstance(base, dict) and isinstance(over, dict):
        merged = dict(base)
        for name, value in over.items():
            merged[name] = merge(merged[name], value) if name in merged else value
        return merged
    return base if isinstance(over, Missing) else over


def nest(key: Key, value: Any) -> Any:
    """Return nested mappings that hold only this value, under this key."""
    for name in reversed(key):
        value = {name: value}
    return value


class Found(NamedTuple):
    """How far a key led."""

    value: Any  # the last value that it reached
    rest: Key  # the part of the key that could not be followed; empty if the whole key was


def find(tree: Any, key: Key) -> Found:
    """Follow a key through mappings as far as it goes."""
    for index, name in enumerate(key):
        if not isinstance(tree, dict) or name not in tree:
            return Found(tree, key[index:])
        tree = tree[name]
    return Found(tree, ())


def overlaps(first: Key, second: Key) -> bool:
    """Whether one key is the other, or lies under it."""
    return first[: len(second)] == second[: len(first)]
