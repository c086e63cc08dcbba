"""Reading a pack through once, to refuse it before anything is written."""

import json
import re
from collections.abc import Callable
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from sweep_tool.errors import Origin
from sweep_tool.packs.archive import REMEDY, read_archive
from sweep_tool.packs.format import ALLOWED, FORMAT, HEADER, PLAIN_PATH, PROJECT, SNAPSHOT, STORE, Header
from sweep_tool.store.launches import Entry, Launch, Manifest
from sweep_tool.store.receipts import ROOT, Acceptance, Receipt
from sweep_tool.store.records import Claim, Ending
from sweep_tool.store.store import RUN_ID

_MAX_ATTEMPTS = 10_000

T = TypeVar("T")


def check_pack(path: Path) -> tuple[Header, list[str]]:
    """Return a pack's header, and the names of its project's files. Raise SweepError unless all of it is sound."""
    origin = Origin(str(path))
    header, fault = None, None
    names: set[str] = set()
    for name, content, _ in read_archive(path):
        if name == HEADER:
            header = _read_header(content, origin)
        # A fault counts only once the header is known, since a later format may have other files.
        fault = fault or (f"{name!r} is there twice" if name in names else _fault_of(name, content))
        names.add(name)
        if header and fault:
            break
    if header is None:
        raise origin.error(f"is not a pack, since it has no {HEADER}; `sweep pack` writes one")
    if not fault and f"{PROJECT}/{header.file}" not in names:
        fault = f"it lacks its sweep file {header.file!r}"
    folders = {name[:end] for name in names for end, letter in enumerate(name) if letter == "/"}
    if not fault and (both := names & folders):
        fault = f"{min(both)!r} is both a file and a folder"
    if fault:
        raise origin.error(f"{fault}; {REMEDY}")
    return header, sorted(name.removeprefix(f"{PROJECT}/") for name in names if name.startswith(f"{PROJECT}/"))


def _read_header(content: bytes, origin: Origin) -> Header:
    try:
        fields = json.loads(content)
        if fields["format"] > FORMAT:
            raise origin.error(f"has format {fields['format']}, from a later version of sweep; upgrade to read it")
        return _parsed(Header, fields)
    except (ValueError, LookupError, TypeError, RecursionError):
        raise origin.error(f"its {HEADER} is damaged; {REMEDY}") from None


def _fault_of(name: str, content: bytes) -> str | None:
    if not ALLOWED.fullmatch(name):
        return f"{name!r} is no part of a pack"
    check = next((check for pattern, check in _CHECKS if pattern.fullmatch(name)), None)
    try:
        return None if check is None or check(name, content) else f"{name!r} leads out of the pack"
    except (ValueError, LookupError, TypeError, RecursionError):
        return f"{name!r} is damaged"


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def _parsed(kind: type[T], fields: Any) -> T:
    return _adapter(kind).validate_python(fields)


# Commands later make paths from some fields of these records. Each check says whether those stay in the project.


def _is_sound_ending(name: str, content: bytes) -> bool:
    ending = _parsed(Ending, json.loads(content))
    _parsed(dict[str, tuple[Any, float | None]], ending.metrics)
    return 0 <= ending.attempt < _MAX_ATTEMPTS and all(each.isalnum() for each in ending.receipts)


def _is_sound_claim(name: str, content: bytes) -> bool:
    claim = _parsed(Claim, json.loads(content))
    return "/" not in claim.worker + claim.launch


def _is_sound_receipt(name: str, content: bytes) -> bool:
    receipt = _parsed(Receipt, json.loads(content))
    return receipt.is_unpacked and all(map(RUN_ID.fullmatch, receipt.parents))


def _is_sound_manifest(name: str, content: bytes) -> bool:
    manifest = _parsed(Manifest, json.loads(content))
    files = [manifest.terms(ancestor).file for ancestor in (None, *manifest.ancestors)]
    is_dated = isinstance(Launch(Path(name).parent).began, datetime)
    is_inside = manifest.locations["root"] == ROOT and SNAPSHOT.fullmatch(manifest.snapshot)
    return bool(is_dated and is_inside and manifest.executor_kind and all(map(PLAIN_PATH.fullmatch, files)))


def _is_sound_batch(name: str, content: bytes) -> bool:
    head, *lines = map(json.loads, content.splitlines())
    entries = [_parsed(Entry, line) for line in lines]
    ids = [id for id, *_ in _parsed(list[tuple[str, str, int, int]], head)] + [entry.id for entry in entries]
    return all(map(RUN_ID.fullmatch, ids)) and all(
        isinstance(each.run["trainer"], dict) for each in entries if each.run
    )


def _is_sound_acceptance(name: str, content: bytes) -> bool:
    return bool(_parsed(Acceptance, json.loads(content)))


_CHECKS: list[tuple[re.Pattern[str], Callable[[str, bytes], bool]]] = [
    (re.compile(f"{STORE}/{pattern}"), check)
    for pattern, check in [
        (r"\w{16}/(result|.*/end)\.json", _is_sound_ending),
        (r"\w{16}/.*/claim\.json", _is_sound_claim),
        (r"receipts/.*", _is_sound_receipt),
        (r"sweeps/[^/]*/\d[^/]*/manifest\.json", _is_sound_manifest),
        (r"sweeps/[^/]*/\d[^/]*/batch-.*", _is_sound_batch),
        (r"sweeps/[^/]*/accepted/.*", _is_sound_acceptance),
    ]
]
