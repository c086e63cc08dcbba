"""A point's values before evaluation: nested mappings whose leaves may be references and expressions."""

from dataclasses import dataclass
from typing import Any

from sweep_tool.errors import Origin
from sweep_tool.language.expressions import Expression, Names
from sweep_tool.language.references import Template
from sweep_tool.language.values import COUNT_KEYS, Key, parse_counts
from sweep_tool.sweepfile.yaml_file import Location, YamlFile


@dataclass(frozen=True)
class Missing:
    """`???`: a value that something of higher precedence must give."""

    key: Key
    origin: Origin

    def evaluate(self, names: Names) -> Any:
        raise self.origin.error(f"has no value yet; set it in the sweep file, or pass {'.'.join(self.key)}=...")


LAZY = (Template, Expression, Missing)


@dataclass(frozen=True)
class Source:
    """A place in a file, or on the command line, from which to name the places below it."""

    file: YamlFile | Origin
    location: Location = ()

    def __truediv__(self, part: str | int) -> "Source":
        return Source(self.file, (*self.location, part))

    @property
    def origin(self) -> Origin:
        return self.file if isinstance(self.file, Origin) else self.file.origin(*self.location)


def build(value: Any, key: Key, source: Source, derived: bool = False) -> Any:
    """Parse the references in a plain value or, if it is `derived`, its expressions."""
    if isinstance(value, dict):
        return {name: build(item, (*key, name), source / name, derived) for name, item in value.items()}
    if key and key[-1] in COUNT_KEYS:
        value = parse_counts(value)
    if isinstance(value, list):
        return [build(item, (*key, str(index)), source / index, derived) for index, item in enumerate(value)]
    if not isinstance(value, str):
        return value
    if derived:
        return Expression(value, source.origin)
    if value == "???":
        return Missing(key, source.origin)
    return Template(value, key, source.origin) if "${" in value else value


def merge(base: Any, over: Any) -> Any:
    """Mappings merge and all else replaces, as in Hydra. Neither argument is changed."""
    if isinstance(base, dict) and isinstance(over, dict):
        merged = dict(base)
        for name, value in over.items():
            merged[name] = merge(merged[name], value) if name in merged else value
        return merged
    return base if isinstance(over, Missing) else over


def nest(key: Key, value: Any) -> Any:
    for name in reversed(key):
        value = {name: value}
    return value


def find(tree: Any, key: Key) -> tuple[Any, Key]:
    """Follow a key through mappings as far as it goes: the value there, and the rest of the key."""
    for index, name in enumerate(key):
        if not isinstance(tree, dict) or name not in tree:
            return tree, key[index:]
        tree = tree[name]
    return tree, ()


def overlaps(first: Key, second: Key) -> bool:
    """Whether one key is the other, or lies under it."""
    return first[: len(second)] == second[: len(first)]
