"""Secrets, which must never reach the store or a message."""

import os
import re
from contextlib import suppress
from pathlib import Path

import yaml

from sweep_tool.errors import Origin

# Secrets reach trainers through the environment alone. They are recognised by their variable's name.

_NOT_OF_A_TOKENIZER = r"(?<!BOS_)(?<!EOS_)(?<!PAD_)(?<!UNK_)(?<!SEP_)(?<!CLS_)(?<!MASK_)"
SECRET_NAME = re.compile(
    rf"(^|_)(API_?KEY|ACCESS_KEY|SECRET|PASSWORD|PASSWD|CREDENTIALS)(_|$)|(^|_){_NOT_OF_A_TOKENIZER}TOKEN$", re.I
)
MAY_BE_SECRET = re.compile(r"(^|_)(TOKEN|KEY|AUTH|PAT|PASS)(_|$)", re.I)  # too often harmless to be refused
SHORTEST_SECRET = 8  # a shorter value, such as 1 or true, would match ordinary output
_PRINTED = re.compile(
    r"((?:API_?KEY|ACCESS_KEY|SECRET|PASSWORD|_TOKEN)\w{0,20}['\"]?\s?[=:]\s?['\"]?)[\w+/.-]{12,}", re.I
)


def redact(text: str) -> str:
    """Hide the secrets in a trainer's output, so that it can be copied into a record or a report."""
    for name, value in os.environ.items():
        if len(value) >= SHORTEST_SECRET and (SECRET_NAME.search(name) or MAY_BE_SECRET.search(name)):
            text = text.replace(value, f"[{name}]")
    return _PRINTED.sub(r"\1[hidden]", text)


# `notify.url` is a secret. It is read only to send a message, and is hidden in every copy of a sweep file.

_FROM_VARIABLE = re.compile(r"\$\{oc\.env:\s*(?P<name>\w+)\s*(?:,(?P<default>[^}]*))?\}")
_HIDDEN = '"[hidden]"'


def variables_in(url: str | None) -> list[str]:
    return [match["name"] for match in _FROM_VARIABLE.finditer(url or "")]


def is_only_a_variable(url: str) -> bool:
    match = _FROM_VARIABLE.fullmatch(url.strip())
    return bool(match and not match["default"])


def resolved(url: str, origin: Origin) -> str:
    def value(match: re.Match[str]) -> str:
        found = os.environ.get(match["name"]) or match["default"]
        if found is None:
            raise origin.error(f"the variable {match['name']} is not set; export it, or remove the url")
        return found.strip(" '\"")

    return _FROM_VARIABLE.sub(value, url)


def without_address(text: str) -> str:
    """Return the text of a YAML file, with any `notify.url` that is written out replaced."""
    if "notify" not in text:
        return text
    with suppress(yaml.YAMLError, RecursionError):
        url = _under(_under(yaml.compose(text, yaml.SafeLoader), "notify"), "url")
        if isinstance(url, yaml.ScalarNode) and url.value.strip() and not is_only_a_variable(url.value):
            start, end = url.start_mark.index, url.end_mark.index
            anchor = re.match(r"&\S+\s+", text[start:end])  # which another key may refer to
            line_ends = "\n" * text.count("\n", start, end)
            text = text[:start] + (anchor[0] if anchor else "") + _HIDDEN + line_ends + text[end:]
            return text.replace(url.value.strip(), "[hidden]") if "://" in url.value else text  # as in a comment
    return text


def copy_without_address(path: Path, content: bytes) -> bytes:
    if path.suffix.lower() not in (".yaml", ".yml") or b"notify" not in content:
        return content
    return without_address(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def _under(node: yaml.Node | None, name: str) -> yaml.Node | None:
    if not isinstance(node, yaml.MappingNode):
        return None
    return next((value for key, value in node.value if key.value == name), None)
