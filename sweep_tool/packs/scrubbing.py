"""Taking secrets and this machine's paths out of what goes into a pack.

A pack is mostly numbers and code, which must not change. So this is stricter about what counts as a secret than
`spec/secrets.py`, which only hides text in messages.
"""

import ast
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from sweep_tool.spec.language.values import parse_number
from sweep_tool.spec.secrets import MAY_BE_SECRET, SECRET_NAME, SHORTEST_SECRET

_HIDDEN = b"__hidden__"  # which needs no quotes in YAML or a shell
_SMALL = 1 << 16  # bytes. Many runs have equal small files, such as their lists of packages.

# Each pattern is for text in lower case. It starts with plain letters, since those are quick to search for.
_KEY = rb"(?=[\w+/=-]*\d)(?=[\w+/=-]*[a-z][\w+/=-]*[a-z])(?P<secret>[\w+/=-]{12,})"  # no number, and no plain word
_ITS_VALUE = rb"""\\?["']?(?: ?[=:] ?| )\\?["']?""" + _KEY + rb"""(?=\\?["']|\s|$)"""
_SECRETS = {
    start: re.compile(start + rest)
    for start, rest in {
        b"key": rb"(?:(?<=api_key)|(?<=api-key)|(?<=apikey)|(?<=access_key)|(?<=secret_key))" + _ITS_VALUE,
        b"token": rb"(?<![be]os_token)(?<!pad_token)" + _ITS_VALUE,
        b"secret": _ITS_VALUE,
        b"passw": rb"(?:or)?d" + _ITS_VALUE,
        b"login": _ITS_VALUE,
        b"bearer ": rb"(?P<secret>[\w+/=.-]{20,})",
        b"://": rb"[^\s/:@]*:(?P<secret>[^\s/@$]+)@",
        b"hooks.slack.com/": rb"(?P<secret>[\w/-]+)",
        b"api/webhooks/": rb"(?P<secret>[\w/-]+)",
        b"private key-----": rb"(?P<secret>(?:[\w+/=\s]|\\n)+)-----end",
        b"hf_": rb"(?<![a-z0-9_]hf_)(?P<secret>[a-z0-9]{30,})",
        b"ghp_": rb"(?P<secret>[a-z0-9]{30,})",
        b"sk-": rb"(?<![a-z0-9_-]sk-)(?=[\w-]*(?:[a-z0-9]{16}|-[0-9a-f]{12}))(?P<secret>[\w-]{32,})",
    }.items()
}


_NAMES_A_PLACE = re.compile(r"_(DIR|PATH|FILE|FOLDER)$", re.I)
_LIKE_A_KEY = r"(?=.*\d)(?=.*[A-Za-z0-9]{12})(?!/)[\w+/=-]{16,}"
_ASSIGNMENT = re.compile(r"""^\s*(?:export\s+)?(\w+) ?= ?(["']?)([^"'$`\n]+?)\2\s*(?:\s#.*)?$""", re.M)


def assigned_in(script: bytes) -> list[tuple[str, str]]:
    """Return the variables that a shell script or a `.env` file sets to plain text, each with its value.

    A value that is one ordinary word, such as `password`, is left out: hiding that everywhere would break code.
    """
    found = _ASSIGNMENT.findall(os.fsdecode(script))
    return [(name, value) for name, _, value in found if not re.fullmatch(r"[A-Za-z_]{1,19}", value)]


def secrets_among(variables: Iterable[tuple[str, str]]) -> Iterator[str]:
    for name, value in variables:
        if _NAMES_A_PLACE.search(name) or parse_number(value) is not None:
            continue
        is_named_so = SECRET_NAME.search(name) and len(value) >= SHORTEST_SECRET and not value.startswith(("/", "<"))
        if is_named_so or (MAY_BE_SECRET.search(name) and re.fullmatch(_LIKE_A_KEY, value)):
            yield value


def _variables_of(program: bytes) -> set[bytes]:
    """In `token = credentials_2024`, what looks like a key is the name of a variable."""
    try:
        return {node.id.encode() for node in ast.walk(ast.parse(program)) if isinstance(node, ast.Name)}
    except (SyntaxError, ValueError, RecursionError):
        return set()


def _spellings(text: str) -> set[bytes]:
    """Return a text as it stands in a log, in JSON, and between a shell's quotes."""
    return set(map(os.fsencode, (text, json.dumps(text)[1:-1], text.replace("'", "'\"'\"'"))))


class Scrubber:
    def __init__(self, places: Mapping[str, str], secrets: Iterable[str]) -> None:
        """`places` has the name to write for each folder or file. `secrets` are hidden wherever they stand."""
        self._names = {
            spelling: os.fsencode(f"${{{name}}}")
            for place, name in places.items()
            if os.path.isabs(place) and place != "/"
            for spelling in _spellings(place)
        }
        longest_first = sorted(self._names, key=len, reverse=True)
        self._place = re.compile(b"(?:%s)(?![\\w-])" % b"|".join(map(re.escape, longest_first)))
        self._secrets = sorted({each for text in secrets for each in _spellings(text)}, key=len, reverse=True)
        self._scrub_small = lru_cache(maxsize=256)(self._scrub)

    def scrub(self, content: bytes) -> bytes:
        return self._scrub_small(content) if len(content) < _SMALL else self._scrub(content)

    def scrub_json(self, value: Any) -> Any:
        return json.loads(self._scrub(json.dumps(value).encode()))

    def _scrub(self, content: bytes) -> bytes:
        return self.without_places(self.without_secrets(content))

    def without_places(self, content: bytes) -> bytes:
        return self._place.sub(self._name_of, content)

    def _name_of(self, match: re.Match[bytes]) -> bytes:
        is_the_end_of_a_name = match[0].count(b"/") == 1 and match.string[match.start() - 1 : match.start()].isalnum()
        return match[0] if is_the_end_of_a_name else self._names[match[0]]  # /data is no part of train/data

    def without_secrets(self, content: bytes, file_name: str = "") -> bytes:
        for secret in self._secrets:
            content = content.replace(secret, _HIDDEN)
        lowered = content.lower()
        patterns = [pattern for start, pattern in _SECRETS.items() if start in lowered]
        spans = sorted(match.span("secret") for pattern in patterns for match in pattern.finditer(lowered))
        if spans and file_name.endswith(".py"):
            variables = _variables_of(content)
            spans = [(start, end) for start, end in spans if content[start:end] not in variables]
        parts, position = [], 0
        for start, end in spans:
            if start >= position:
                parts += [content[position:start], _HIDDEN]
            position = max(position, end)
        return b"".join([*parts, content[position:]])
