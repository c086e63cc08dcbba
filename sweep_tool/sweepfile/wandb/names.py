"""W&B's names and values, protected from the meanings that they would have in a sweep file."""

import re
from collections.abc import Container
from typing import Any

from sweep_tool.language.references import escape
from sweep_tool.language.values import map_text, parse_counts
from sweep_tool.roles import COUNT_KEYS
from sweep_tool.sweepfile.axes import PLACEHOLDERS, SECTIONS, parse_key
from sweep_tool.sweepfile.overrides import Change

_RESERVED = (*SECTIONS, *PLACEHOLDERS)
_SPECIAL = re.compile(r"[/\[\]{}:$\\]|^[+.\s]|[.\s]$|\.\.")  # in a key, or in a reference to it
_QUESTION_MARKS = "${oc.select:no value has this name,'???'}"


def as_text(value: Any) -> Any:
    """Escape whatever looks like a reference or a missing value, since W&B has neither."""
    return map_text(lambda text: _QUESTION_MARKS if text == "???" else escape(text), value)


def our_key(name: str, values: Any, taken: Container[str]) -> str:
    """Rename a parameter whose name would mean something else in a sweep file.

    Lightning's `trainer.max_epochs` is not about our trainer, a slash would be read as a dot, and under `tokens` the
    text `3B` would be read as a number.
    """
    key = name.lstrip("+")
    if key in _RESERVED:
        key += "_"
    elif key.partition(".")[0] in _RESERVED or _SPECIAL.search(key):
        key = _SPECIAL.sub("_", key.replace(".", "_"))
    if key.rpartition(".")[2] in COUNT_KEYS and parse_counts(values) != values:
        key += "_"
    while not key or key in taken:
        key += "_"
    return key


def reference(key: str) -> str:
    return f"${{{key}}}"


def with_changes(args: dict[str, Any], changes: list[Change]) -> dict[str, Any]:
    """Pass the parameters that the command line adds, and no longer those that it removes."""
    for change in changes:
        key = parse_key(change.name)
        name = ".".join(key)
        if not change.values:
            args = _without(args, reference(name))
        elif change.name.startswith("+") and key[0] not in SECTIONS and reference(name) not in repr(args):
            args = args | {name: reference(name)}
    return args


def _without(args: dict[str, Any], unwanted: str) -> dict[str, Any]:
    kept = {name: value for name, value in args.items() if value != unwanted}
    return {name: _without(value, unwanted) if isinstance(value, dict) else value for name, value in kept.items()}
