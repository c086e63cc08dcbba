"""`trainer.config`: a copy of the user's own settings file, with some keys changed and all else as it was."""

import copy
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any

import yaml

from sweep_tool.errors import SweepError, closest
from sweep_tool.names import flatten

SUFFIXES = (".yaml", ".yml", ".toml", ".json")
_TEXT_OR_BARE_EXPONENT = re.compile(r'"(?:\\.|[^"\\])*"|(?<![\w.])(\d+)(e[-+]\d+)')
_MOST_KEYS = 100_000


def as_json(values: Any) -> str:
    """Write JSON that is YAML too. PyYAML would take 1e-05 for text, so that gets a point."""
    text = json.dumps(values, indent=1)
    return _TEXT_OR_BARE_EXPONENT.sub(lambda found: f"{found[1]}.0{found[2]}" if found[1] else found[0], text) + "\n"


def split_args(args: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the args that go in the file, by dotted key, and those that are still flags."""
    flags = {key: value for key, value in args.items() if key.startswith("-")}
    return flatten({key: value for key, value in args.items() if key not in flags}), flags


def values_in(name: str, text: str) -> dict[str, Any]:
    """Return a file's values by their dotted keys. An item of a list has its number for a key."""
    suffix = PurePath(name).suffix.lower()
    if suffix not in SUFFIXES:
        raise SweepError(f"{name} is not a YAML, TOML or JSON file, by its suffix")
    try:
        values = _read(suffix, text)
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise SweepError(f"{name} cannot be read: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise SweepError(f"{name} must hold keys with their values")
    found: dict[str, Any] = {}
    waiting = [(str(key), value) for key, value in reversed(values.items())]
    while waiting:
        key, value = waiting.pop()
        found[key] = value
        inner = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
        waiting += reversed([(f"{key}.{part}", item) for part, item in inner])
        if len(found) + len(waiting) > _MOST_KEYS or len(key) > 1000:
            raise SweepError(f"{name} has more than {_MOST_KEYS:,} keys, or refers to itself")
    return found


class _AnyTag(yaml.SafeLoader):
    """Reads a value under a tag of the trainer's own as if it had none."""

    def untagged(self, _: str, node: yaml.Node) -> Any:
        if isinstance(node, yaml.MappingNode):
            return self.construct_mapping(node, deep=True)
        return self.construct_sequence(node, deep=True) if isinstance(node, yaml.SequenceNode) else node.value


_AnyTag.add_multi_constructor("", _AnyTag.untagged)


def _read(suffix: str, text: str) -> Any:
    import tomllib

    if suffix == ".toml":
        return tomllib.loads(text)
    return json.loads(text) if suffix == ".json" else yaml.load(text, _AnyTag)


def check_keys(name: str, known: Mapping[str, Any], keys: Iterable[str]) -> None:
    """Most trainers ignore a key that they do not know, so a misspelt one would give rows that claim too much."""
    for key in keys:
        if key not in known and not key.startswith("+"):
            hint = f"; did you mean '{match}'? To" if (match := closest(key, known)) else "; to"
            raise SweepError(f"{name} has no key '{key}'{hint} add a key, write +{key}")


def with_changes(name: str, text: str, changes: Mapping[str, Any]) -> str:
    """Return the text of the copy."""
    suffix = PurePath(name).suffix.lower()
    paths = [(key.removeprefix("+").split("."), json.loads(json.dumps(value))) for key, value in changes.items()]
    if suffix == ".json":
        return as_json(_changed(json.loads(text), paths))
    if suffix == ".toml":
        import tomlkit

        return tomlkit.dumps(_changed(tomlkit.parse(text), [each for each in paths if each[1] is not None]))
    top: Any = yaml.compose(text, yaml.SafeLoader)
    for path, value in paths:
        _set_in_yaml(top, path, yaml.SafeDumper(None).represent_data(value))  # type: ignore[arg-type]
    return yaml.serialize(top, allow_unicode=True)


def _changed(top: Any, changes: list[tuple[list[str], Any]]) -> Any:
    for (*parents, last), value in changes:
        inner = top
        for part in parents:
            inner = inner[int(part)] if isinstance(inner, list) else inner.setdefault(part, {})
        inner[int(last) if isinstance(inner, list) else last] = value
    return top


def _set_in_yaml(node: yaml.Node, path: list[str], value: yaml.Node) -> None:
    """Change what an edit by hand would: an anchor's value with all its aliases, but an alias only in its place."""
    part, *rest = path
    if isinstance(node, yaml.SequenceNode):
        if rest:
            _set_in_yaml(node.value[int(part)], rest, value)
        else:
            node.value[int(part)] = value
        return
    place = next((place for place, (key, _) in enumerate(node.value) if key.value == part), None)
    if place is None:
        inherited = copy.deepcopy(_merged_in(node, part)) or yaml.MappingNode("tag:yaml.org,2002:map", [])
        node.value.append((yaml.ScalarNode("tag:yaml.org,2002:str", part), inherited))
        place = -1
    key, old = node.value[place]
    if key.start_mark and old.start_mark and old.start_mark.index < key.start_mark.index:  # an alias
        old = copy.deepcopy(old)
    if rest:
        _set_in_yaml(old, rest, value)
    elif isinstance(old, yaml.ScalarNode) and isinstance(value, yaml.ScalarNode):
        old.tag, old.value, old.style = value.tag, value.value, value.style
    else:
        old = value
    node.value[place] = key, old


def _merged_in(node: yaml.Node, name: str) -> yaml.Node | None:
    """Return the value that a mapping has by way of `<<`."""
    whole = copy.deepcopy(node)
    yaml.SafeLoader("").flatten_mapping(whole)  # type: ignore[arg-type]
    return next((value for key, value in reversed(whole.value) if key.value == name), None)
