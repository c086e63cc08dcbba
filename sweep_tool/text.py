"""Users' files: read as editors and spreadsheets save them, and written whole or not at all."""

import codecs
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sweep_tool.errors import Origin, SweepError

_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]


def read_text(path: Path, limit: int, name: str | None = None, fallback: str | None = None) -> str:
    """The file's text with Unix line ends. `fallback` is the encoding to assume when it is not Unicode."""
    name = name or str(path)
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise Origin(name).error(f"cannot be read: {error.strerror}") from None
    if len(data) > limit:
        raise Origin(name).error(f"is larger than the limit of {limit >> 20} MB")
    try:
        text = data.decode(_encoding(data))
    except UnicodeDecodeError as error:
        if fallback is None:
            line = data.count(b"\n", 0, error.start) + 1
            raise Origin(name, line).error("is not UTF-8 or UTF-16 text; save the file as UTF-8") from None
        text = data.decode(fallback, errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if data[:1] == b"\0":
        return "utf-16-be"
    return "utf-16-le" if data[1:2] == b"\0" else "utf-8"


def write_whole(path: Path, write: Callable[[Path], Any]) -> None:
    """An earlier file stays as it is unless the new one is complete."""
    draft = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        write(draft)
        draft.replace(path)
    except OSError as error:
        raise SweepError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        if draft.exists():
            draft.unlink()
