"""A sweep file while `sweep init` works on it, and its text."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sweep_tool.spec.axes import PLACEHOLDERS, SECTIONS
from sweep_tool.spec.language.references import escape
from sweep_tool.spec.language.values import YAML_WORDS, parse_number

UNKNOWN = "???"  # which a plan refuses until the user fills it in
REFERENCE = re.compile("\ue000([^\ue001]*)\ue001")  # between two characters that no script holds
_TAKEN = (*SECTIONS, *PLACEHOLDERS, "model", "data", "parent")  # the names of sections, and of groups in conf/
_LINE = 100  # characters that a list or a mapping may take on one line


def reference(name: str) -> str:
    """Return what is written as ${name}. The user's own text with a dollar sign stays text."""
    return f"\ue000{name}\ue001"


def referred_to(value: Any) -> str | None:
    """If a value is one reference and nothing else, return its name."""
    found = REFERENCE.fullmatch(value) if isinstance(value, str) else None
    return found[1] if found else None


def with_references(value: Any) -> Any:
    """Take over a part of a packaged description."""
    if isinstance(value, dict):
        return {key: with_references(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_references(item) for item in value]
    return re.sub(r"\$\{([^}]*)\}", lambda found: reference(found[1]), value) if isinstance(value, str) else value


def typed(word: str) -> Any:
    """Read a word as a number, unless the trainer could tell the difference, as with the version 3.10."""
    number = parse_number(word)
    if number is not None and (str(number) == word or "e-" in word.lower()):
        return number
    return word


class Table(NamedTuple):
    """A value for each value of one of the grid's axes."""

    axis: str
    values: list[Any]


@dataclass
class Draft:
    trainer: dict[str, Any] = field(default_factory=dict)
    params: dict[str, Any] = field(default_factory=dict)
    grid: dict[str, list[Any]] = field(default_factory=dict)
    zip: dict[str, list[Any]] = field(default_factory=dict)
    derive: dict[str, str] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)  # those of `derive` that only look a value up
    resources: dict[str, Any] = field(default_factory=dict)
    executor: dict[str, Any] = field(default_factory=dict)
    metric: str = "val_loss"
    is_for_hydra: bool = False
    examples: dict[str, str] = field(default_factory=dict)  # what each reference stands for at the first point
    questions: dict[str, str] = field(default_factory=dict)  # for each unknown parameter, why it is
    notes: list[str] = field(default_factory=list)  # on what was changed, and what could not be carried over

    @property
    def arithmetic(self) -> list[str]:
        """The derived names that are worked out, and not looked up."""
        return [name for name in self.derive if name not in self.tables]

    def new_name(self, wish: str) -> str:
        name = wish.lower() + ("_name" if wish.lower() in _TAKEN else "")
        while any(name in section for section in (self.params, self.grid, self.zip, self.derive)):
            name += "_"
        return name

    def parameter(self, wish: str, value: Any) -> str:
        """Add a fixed parameter, and return the reference to it."""
        name = self.new_name(wish)
        self.params[name], self.examples[name] = value, str(value)
        return reference(name)

    def along(self, axis: str, wish: str, values: list[Any]) -> str:
        """Add a parameter that has one of these values at each point of an axis, and return the reference to it."""
        name = self.new_name(wish)
        self.examples[name] = str(values[0])
        if axis in self.zip:
            self.zip[name] = values
        else:
            self.tables[name] = Table(axis, values)
            self.derive[name] = f"{dict(zip(self.grid[axis], values, strict=True))}[{axis}]"
        return reference(name)

    def unknown(self, wish: str, why: str) -> str:
        name = self.new_name(wish)
        self.params[name], self.questions[name] = UNKNOWN, why
        return reference(name)

    def example(self, value: Any) -> Any:
        """Return a value as it is at the first point. References that are unknown stay."""
        if not isinstance(value, str) or not REFERENCE.search(value):
            return value
        return typed(REFERENCE.sub(lambda found: self.examples.get(found[1], found[0]), value))

    def settled(self, word: str) -> str:
        """Write out the references in a word that are the same at every point."""
        fixed = {name: text for name, text in self.examples.items() if name in self.params}
        return REFERENCE.sub(lambda found: fixed.get(found[1], found[0]), word)

    def drop_unused(self) -> None:
        """A plan refuses a parameter that reaches no argument."""
        used = set(REFERENCE.findall(json.dumps([self.trainer, self.resources, self.executor], ensure_ascii=False)))
        for name in reversed(self.derive):  # each rests only on earlier ones
            if name in used:
                used.update(re.findall(r"[a-z_]\w*", self.derive[name]))
        for section in (self.params, self.grid, self.zip, self.derive):
            for name in section.keys() - used:
                del section[name]

    def all_notes(self) -> list[str]:
        to_fill = [f"fill in params.{name}: {why}" for name, why in self.questions.items() if name in self.params]
        return list(dict.fromkeys(REFERENCE.sub(r"${\1}", note) for note in [*self.notes, *to_fill]))

    def text(self) -> str:
        how_to_sweep = "# To sweep another setting, write ${name} as its value above and list its values here."
        if self.is_for_hydra:
            how_to_sweep = "# List the values to try, for any key or group of the app."
        blocks = [
            _lines("trainer", self.trainer),
            ["conf: false               # the app composes its own configuration"] * self.is_for_hydra,
            _lines("params", self.params),
            [how_to_sweep, *(_lines("grid", self.grid) or ["grid:"]), *_lines("zip", self.zip)],
            _lines("derive", self.derive),
            [f"resources: {_flow(self.resources)}", *_lines("executor", self.executor)],
            [f"# metric: {self.metric}       # a run is done only if it reports this"],
        ]
        return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


_COMMENTS = {
    "config": "${run.config} is a copy of this, with the args below merged in",
    "inputs": "an edit to one of these makes new runs",
    "metrics": "try these on a log with `sweep metrics FILE LOG`",
    "resume": "after an interruption, if this exists, it also gets these args",
    "volatile": "changing these makes no new runs",
}


def _lines(key: str, section: dict[str, Any]) -> list[str]:
    return [f"{key}:", *_block(section, "  ", _COMMENTS if key == "trainer" else {})] if section else []


def _block(values: dict[str, Any], indent: str, comments: dict[str, str]) -> Iterator[str]:
    for key, value in values.items():
        start, comment = f"{indent}{_flow(key)}:", f"   # {comments[key]}" if key in comments else ""
        fits = len(_flow(value)) < _LINE and key not in ("args", "patterns", "setup")
        if not value or fits or not isinstance(value, dict | list):
            alone = referred_to(value)
            yield f"{start} {f'${{{alone}}}' if alone else _flow(value)}{comment}"
            continue
        yield start + comment
        if isinstance(value, dict):
            yield from _block(value, indent + "  ", {})
        else:
            yield from (f"{indent}  - {_flow(item)}" for item in value)


def _flow(value: Any) -> str:
    """Write a value on one line of YAML, with quotes only where text needs them."""
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if not isinstance(value, str):
        return json.dumps(value)
    if re.fullmatch(r"(--?|[+/])?[A-Za-z_][\w./-]*", value) and value.lower() not in YAML_WORDS:
        return value
    text = REFERENCE.sub(r"${\1}", escape(value))
    is_a_pattern = "\\" in text and text.isprintable()
    return "'" + text.replace("'", "''") + "'" if is_a_pattern else json.dumps(text, ensure_ascii=False)
