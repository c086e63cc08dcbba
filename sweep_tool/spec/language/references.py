"""Text with `${...}` references, in OmegaConf's syntax but resolved on plain values, which is far quicker."""

import re
from dataclasses import dataclass
from typing import Any

from sweep_tool.errors import Origin
from sweep_tool.spec.language.expressions import Names, UnknownName
from sweep_tool.spec.language.values import YAML_WORDS, Key, PickedFile, marked_json, parse_number
from sweep_tool.spec.secrets import SECRET_NAME

MAX_TEXT = 1 << 20  # characters, once the references are expanded
MAX_NESTING = 10

_TOKEN = re.compile(r"(?P<backslashes>\\*)\$\{|\}")
_RESOLVER = re.compile(r"\s*(?P<name>[\w.]+)\s*:")


def escape(text: str) -> str:
    """Write text so that nothing in it is read as a reference."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


@dataclass(frozen=True)
class _Reference:
    """`${target}`, `${resolver:target}` or `${resolver:target,default}`."""

    resolver: str | None
    target: "_Parts"  # spells a key, or a variable's name
    default: "_Parts | None"


_Parts = list[str | _Reference]


class Template:
    """Text with references. A reference that stands alone keeps its value's type; in longer text it becomes text."""

    def __init__(self, text: str, key: Key, origin: Origin) -> None:
        self.key = key  # where it stands, for references such as ${.sibling}
        self.origin = origin
        self.parts, _ = self._parse(text, start=0, depth=0)

    def _parse(self, text: str, start: int, depth: int) -> tuple[_Parts, int]:
        """Read to the end of the text or, inside a reference, to its `}`. Return the parts and where to go on."""
        if depth > MAX_NESTING:
            raise self.origin.error(f"references are nested deeper than the limit of {MAX_NESTING}")
        in_reference = depth > 0
        parts: _Parts = []
        literal = ""  # the text since the last reference
        while token := _TOKEN.search(text, start):
            literal += text[start : token.start()]
            start = token.end()
            if token.group() == "}":
                if in_reference:
                    return _without_empty([*parts, literal]), start
                literal += "}"
                continue
            pairs, is_escaped = divmod(len(token["backslashes"]), 2)
            literal += "\\" * pairs
            if is_escaped:
                literal += "${"
            else:
                inner, start = self._parse(text, start, depth + 1)
                parts += [literal, self._reference(inner)]
                literal = ""
        if in_reference:
            raise self.origin.error("a '${' is never closed; write '\\${' to keep it as text")
        return _without_empty([*parts, literal + text[start:]]), start

    def _reference(self, parts: _Parts) -> _Reference:
        """Split what stands between `${` and `}` into its resolver, target and default."""
        opening = parts[0] if parts and isinstance(parts[0], str) else ""
        match = _RESOLVER.match(opening)
        if not match:
            return _Reference(resolver=None, target=parts, default=None)
        resolver = match["name"]
        arguments = [opening[match.end() :], *parts[1:]]
        for index, part in enumerate(arguments):
            if isinstance(part, str) and "," in part:
                before, _, after = part.partition(",")
                default = _without_empty([after.lstrip(), *arguments[index + 1 :]])
                return _Reference(resolver, target=[*arguments[:index], before], default=default)
        return _Reference(resolver, target=arguments, default=None)

    def evaluate(self, names: Names) -> Any:
        try:
            return self._join(self.parts, names)
        except UnknownName as error:
            raise error.at(self.origin) from None

    def _join(self, parts: _Parts, names: Names) -> Any:
        """Return the value of a single part, or else the text of all the parts."""
        if len(parts) == 1:
            (part,) = parts
            return part if isinstance(part, str) else self._resolve(part, names)
        text = ""
        for part in parts:
            value = part if isinstance(part, str) else self._resolve(part, names)
            if value is None:
                raise self.origin.error("a reference inside this text is null; give it a value")
            if isinstance(value, list | dict) and not isinstance(value, PickedFile):
                text += marked_json(value, ensure_ascii=True)
            else:
                text += str(value)
            if len(text) > MAX_TEXT:
                raise self.origin.error(f"expands to more than the limit of {MAX_TEXT:,} characters")
        return text

    def _resolve(self, reference: _Reference, names: Names) -> Any:
        if reference.resolver not in (None, "oc.env", "oc.select"):  # only now, since the value may be overridden
            raise self.origin.error(
                f"the resolver '{reference.resolver}' is not supported (oc.env and oc.select are); compute the value "
                "under 'derive', write '\\${' to keep it as text, or leave conf/ to a Hydra app with conf: false"
            )
        target = str(self._join(reference.target, names)).strip()
        if reference.resolver == "oc.env":
            return self._variable(target, reference, names)
        try:
            return names.lookup(self._absolute(target))
        except UnknownName:
            if reference.resolver == "oc.select":
                return self._default(reference, names)
            raise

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
        """Return a reference's default. One that is written out may be quoted text, a number, a boolean or null."""
        if reference.default is None:
            return None
        value = self._join(reference.default, names)
        if not isinstance(value, str) or not all(isinstance(part, str) for part in reference.default):
            return value
        text = value.strip()
        if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
            return text[1:-1]
        number = parse_number(text)
        return YAML_WORDS.get(text.lower(), text) if number is None else number

    def _absolute(self, target: str) -> Key:
        """Return the key that a target names. Each leading dot goes up one level from this text's own key."""
        relative = target.lstrip(".")
        key = tuple(relative.replace("]", "").replace("[", ".").split("."))
        levels = len(target) - len(relative)
        return (*self.key[:-levels], *key) if levels else key


def _without_empty(parts: _Parts) -> _Parts:
    return [part for part in parts if part != ""]
