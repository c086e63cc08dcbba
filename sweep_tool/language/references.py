"""Text with `${...}` references, in OmegaConf's syntax but resolved on plain values, which is far quicker."""

import json
import re
from dataclasses import dataclass
from typing import Any

from sweep_tool.errors import Origin
from sweep_tool.language.expressions import Names, UnknownName
from sweep_tool.language.secrets import SECRET_NAME
from sweep_tool.language.values import Choice, Key, parse_number

MAX_TEXT = 1 << 20
MAX_NESTING = 10

_TOKEN = re.compile(r"(\\*)\$\{|\}")
_RESOLVER = re.compile(r"\s*([\w.]+)\s*:")
_WORDS = {"null": None, "true": True, "false": False}


def escape(text: str) -> str:
    """Write text so that nothing in it is read as a reference."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


@dataclass(frozen=True)
class _Reference:
    resolver: str | None
    target: list[Any]  # text and references that spell the key
    default: list[Any] | None


class Template:
    """A whole reference keeps its value's type; within longer text it becomes text."""

    def __init__(self, text: str, key: Key, origin: Origin) -> None:
        self.key = key  # where it stands, for references such as ${.sibling}
        self.origin = origin
        self.parts, _ = self._parse(text, 0, depth=0)

    def _parse(self, text: str, start: int, depth: int) -> tuple[list[Any], int]:
        if depth > MAX_NESTING:
            raise self.origin.error(f"references are nested deeper than the limit of {MAX_NESTING}")
        parts: list[Any] = [""]
        while match := _TOKEN.search(text, start):
            parts[-1] += text[start : match.start()]
            start = match.end()
            if match[0] == "}":
                if depth:
                    return [part for part in parts if part], start
                parts[-1] += "}"
                continue
            parts[-1] += "\\" * (len(match[1]) // 2)
            if len(match[1]) % 2:
                parts[-1] += "${"
            else:
                inner, start = self._parse(text, start, depth + 1)
                parts += [self._reference(inner), ""]
        if depth:
            raise self.origin.error("a '${' is never closed; write '\\${' to keep it as text")
        parts[-1] += text[start:]
        return [part for part in parts if part], start

    def _reference(self, parts: list[Any]) -> _Reference:
        match = _RESOLVER.match(parts[0]) if parts and isinstance(parts[0], str) else None
        if not match:
            return _Reference(None, parts, None)
        if match[1] not in ("oc.env", "oc.select"):
            raise self.origin.error(
                f"the resolver '{match[1]}' is not supported (oc.env and oc.select are); "
                "compute the value under 'derive', or write '\\${' to keep it as text"
            )
        parts = [parts[0][match.end() :], *parts[1:]]
        for index, part in enumerate(parts):
            if isinstance(part, str) and "," in part:
                before, _, after = part.partition(",")
                default = [item for item in (after.lstrip(), *parts[index + 1 :]) if item]
                return _Reference(match[1], [*parts[:index], before], default)
        return _Reference(match[1], parts, None)

    def evaluate(self, names: Names) -> Any:
        try:
            return self._join(self.parts, names)
        except UnknownName as error:
            raise self.origin.error(str(error)) from None

    def _join(self, parts: list[Any], names: Names) -> Any:
        if len(parts) == 1:
            return parts[0] if isinstance(parts[0], str) else self._resolve(parts[0], names)
        text = ""
        for part in parts:
            value = part if isinstance(part, str) else self._resolve(part, names)
            if value is None:
                raise self.origin.error("a reference inside this text is null; give it a value")
            plain = isinstance(value, Choice) or not isinstance(value, list | dict)
            text += str(value) if plain else json.dumps(value).replace("\\u0000", "\0")
            if len(text) > MAX_TEXT:
                raise self.origin.error(f"expands to more than the limit of {MAX_TEXT:,} characters")
        return text

    def _resolve(self, reference: _Reference, names: Names) -> Any:
        target = str(self._join(reference.target, names)).strip()
        if reference.resolver == "oc.env":
            return self._variable(target, reference, names)
        try:
            return names.lookup(self._absolute(target))
        except UnknownName:
            if reference.resolver is None:
                raise
            return self._default(reference, names)

    def _variable(self, name: str, reference: _Reference, names: Names) -> str | None:
        if SECRET_NAME.search(name):
            raise self.origin.error(f"{name} looks like a secret and would be stored; trainers inherit it as it is")
        if (value := names.variable(name)) is not None:
            return value
        if reference.default is None:
            raise self.origin.error(f"the variable {name} is not set; set it, or write ${{oc.env:{name},DEFAULT}}")
        default = self._default(reference, names)
        return None if default is None else str(default)

    def _default(self, reference: _Reference, names: Names) -> Any:
        if reference.default is None:
            return None
        value = self._join(reference.default, names)
        if not isinstance(value, str) or not all(isinstance(part, str) for part in reference.default):
            return value
        text = value.strip()
        if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
            return text[1:-1]
        number = parse_number(text)
        return _WORDS.get(text.lower(), text) if number is None else number

    def _absolute(self, target: str) -> Key:
        relative = target.lstrip(".")
        key = tuple(relative.replace("]", "").replace("[", ".").split("."))
        levels = len(target) - len(relative)
        return (*self.key[:-levels], *key) if levels else key
