"""YAML files as plain values with line numbers, read within fixed limits."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from sweep_tool.errors import Origin, SweepError
from sweep_tool.spec.language.values import MAX_NUMBER_LENGTH, parse_number
from sweep_tool.text import read_text

MAX_BYTES = 1 << 20
MAX_DEPTH = 40
MAX_VALUES = 200_000  # after aliases are expanded

Location = tuple[str | int, ...]  # the keys and list indices that lead to a value

_CONSTANTS = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
    ".inf": float("inf"),
    "-.inf": float("-inf"),
}
_TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH} levels"
_STANDARD = "tag:yaml.org,2002:"
_TAGS = {
    "ScalarEvent": ("str", "int", "float", "bool", "null"),
    "SequenceStartEvent": ("seq",),
    "MappingStartEvent": ("map",),
}
_YAML_1_1 = yaml.SafeLoader("")
_LOOKALIKES = {"\u00a0": "a no-break space", "\u200b": "a zero-width space", "\ufeff": "a byte-order mark"}


@dataclass(frozen=True)
class YamlFile:
    name: str  # its path, as messages show it
    text: str
    data: dict[str, Any]
    lines: dict[Location, int]

    def origin(self, *location: str | int) -> Origin:
        """Return the place of a key, with the line of the nearest key at or above it that is written out."""
        prefixes = (location[:end] for end in range(len(location), 0, -1))
        line = next((self.lines[prefix] for prefix in prefixes if prefix in self.lines), None)
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
        return Origin(self.name, line, key.removeprefix("."))


def load_yaml(path: Path, *, like_hydra: bool = False, text: str | None = None) -> YamlFile:
    """Read a mapping. With `like_hydra`, scalars follow YAML 1.1 as in any Hydra project, so `no` is false.

    `text` stands in for what the file holds now.
    """
    relative = os.path.relpath(path)
    name = str(path) if relative.startswith("../..") else relative
    if text is None:
        text = read_text(path, MAX_BYTES, name)
    events = yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    reader = _Reader(name, events, _hydra_scalar if like_hydra else _sweep_scalar)
    try:
        data = reader.document()
    except yaml.YAMLError as error:
        raise _syntax_error(name, text, error) from None
    if data is not None and not isinstance(data, dict):
        raise Origin(name, 1).error("must be a mapping, with lines such as 'key: value'")
    return YamlFile(name, text, data or {}, reader.lines)


def _syntax_error(name: str, text: str, error: yaml.YAMLError) -> SweepError:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        found = re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", text)
        line = text.count("\n", 0, found.start()) + 1 if found else None
        return Origin(name, line).error("holds a control character, so it is not YAML text; remove it")
    index = error.problem_mark.line
    # The parser notices that a key lacks its colon only on the next line, so point back to the key.
    if error.context == "while scanning a simple key" and error.context_mark:
        index = error.context_mark.line
    origin = Origin(name, index + 1)
    # The parser can reach its own limit on depth while it looks ahead. That error has no type, so only its text tells.
    if "nesting depth" in str(error.problem):
        return origin.error(_TOO_DEEP)
    lines = [*text.split("\n"), ""]  # the fault may lie just past the last line
    return origin.error(f"not valid YAML ({error.problem}); {_remedy(lines[index][:1000])}")


def _remedy(line: str) -> str:
    """Guess from a line that does not parse what its writer should change."""
    if re.match(r" *\t", line):
        return "indent with spaces, not tabs"
    if "\u00a0" in line:
        return "replace the no-break spaces on this line with spaces"
    if re.search(r"[\[{,].*\$\{", line):
        return 'inside [] or {}, put a reference in quotes: "${name}"'
    if line.count(": ") > 1:
        return "put a value that holds ': ' in quotes"
    return "check the indentation, brackets and quotes here and just above"


def _sweep_scalar(text: str) -> Any:
    """Read unquoted text by a sweep file's rules."""
    number = parse_number(text)
    return _CONSTANTS.get(text, text) if number is None else number


def _hydra_scalar(text: str) -> Any:
    """Read unquoted text by YAML 1.1, as Hydra does, except that `2e9` is an integer."""
    number = parse_number(text)
    if number is not None and not text.lstrip("+-").startswith("."):  # YAML 1.1 has its own rules for .5 and -.5
        return number
    plain_not_quoted = (True, False)
    tag = _YAML_1_1.resolve(yaml.ScalarNode, text, implicit=plain_not_quoted)
    if len(text) > MAX_NUMBER_LENGTH or not tag.endswith((":int", ":float", ":bool", ":null")):
        return text
    return _YAML_1_1.yaml_constructors[tag](_YAML_1_1, yaml.ScalarNode(tag, text))


def _line(event: Any) -> int:
    return event.start_mark.line + 1


class _Anchor(NamedTuple):
    value: Any
    size: int  # how many values it holds
    depth: int  # how many levels they go below it


class _Reader:
    """Builds values from the parser's events, which lets it stop at a limit before the file is expanded."""

    def __init__(self, name: str, events: Iterator[yaml.Event], read_unquoted: Callable[[str], Any]) -> None:
        self.name = name
        self.events = events
        self.read_unquoted = read_unquoted
        self.lines: dict[Location, int] = {}
        self.anchors: dict[str, _Anchor] = {}
        self.size = 0  # values so far, counting an alias as all that it holds
        self.deepest = 0  # the deepest level reached within the value being read

    def document(self) -> Any:
        """Return the value of the file's one document. Empty documents around it are ignored."""
        found = None
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self.value(next(self.events), ())
                if found is not None and value is not None:
                    raise self.at(event).error("a second YAML document starts here; keep one in each file")
                if found is None:
                    found = value
        return found

    def at(self, event: Any) -> Origin:
        return Origin(self.name, _line(event))

    def count(self, event: Any, size: int, depth: int) -> None:
        """Count `size` more values that reach down to `depth`, and refuse them if they pass a limit."""
        self.size += size
        self.deepest = max(self.deepest, depth)
        if depth > MAX_DEPTH:
            raise self.at(event).error(_TOO_DEEP)
        if self.size > MAX_VALUES:
            raise self.at(event).error(f"expands to more than the limit of {MAX_VALUES:,} values")

    def value(self, event: Any, location: Location) -> Any:
        """Read the value that begins with this event."""
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.at(event).error(f"no anchor &{event.anchor} ends above; quote text that starts with *")
            anchor = self.anchors[event.anchor]
            self.count(event, anchor.size, depth=len(location) + anchor.depth)
            return anchor.value
        if event.tag is not None and event.tag.removeprefix(_STANDARD) not in _TAGS[type(event).__name__]:
            tag = event.tag.replace(_STANDARD, "!!")
            raise self.at(event).error(f"the tag {tag} is not supported here; quote text that starts with !")
        size_before, deepest_before = self.size, self.deepest
        self.deepest = 0
        self.count(event, size=1, depth=len(location))
        if isinstance(event, yaml.ScalarEvent):
            value = self.scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.sequence(location)
        else:
            value = self.mapping(location)
        if event.anchor:
            self.anchors[event.anchor] = _Anchor(value, self.size - size_before, self.deepest - len(location))
        self.deepest = max(self.deepest, deepest_before)
        return value

    def sequence(self, location: Location) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            self.lines[(*location, len(items))] = _line(event)
            items.append(self.value(event, (*location, len(items))))
        return items

    def mapping(self, location: Location) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}  # through `<<`, where the first to give a key wins
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self.at(event).error("a key must be plain text")
            key = event.value
            self.check_plain(event)
            if key in own:
                first = self.lines[(*location, key)]
                raise self.at(event).error(f"'{key}' is repeated (first on line {first}); keep one")
            self.lines[(*location, key)] = _line(event)
            value = self.value(next(self.events), (*location, key))
            if key == "<<" and not event.style:
                merged = self.merged_in(event, value) | merged
            else:
                own[key] = value
        return {**merged, **own}

    def merged_in(self, event: yaml.ScalarEvent, value: Any) -> dict[str, Any]:
        """Return the keys that the value of a `<<` brings."""
        merged: dict[str, Any] = {}
        for base in value if isinstance(value, list) else [value]:
            if not isinstance(base, dict):
                raise self.at(event).error("'<<' merges a mapping or a list of mappings")
            merged = base | merged
        return merged

    def check_plain(self, event: yaml.ScalarEvent) -> None:
        """Refuse what a word processor or a web page puts in place of YAML's own characters."""
        text = event.value
        if event.style or text.isascii():
            return
        for character, name in _LOOKALIKES.items():
            if character in text:
                raise self.at(event).error(f"{text!r} holds {name}; retype it, or quote the text if it is meant")
        if text[0] in "“‘„" or re.fullmatch(r"[\d.eE−–+]+", text):
            raise self.at(event).error(f"{text!r} holds a typographic quote or minus sign; use the plain one")

    def scalar(self, event: yaml.ScalarEvent) -> Any:
        text = event.value
        if "\0" in text:
            raise self.at(event).error("text cannot hold a NUL character")
        if event.tag:
            return self.tagged(event)
        if event.style:
            return text
        self.check_plain(event)
        return self.read_unquoted(text)

    def tagged(self, event: Any) -> Any:
        try:
            return _YAML_1_1.yaml_constructors[event.tag](_YAML_1_1, yaml.ScalarNode(event.tag, event.value))
        except (ValueError, KeyError, IndexError):
            raise self.at(event).error(f"{event.value!r:.60} is no {event.tag.removeprefix(_STANDARD)}") from None
