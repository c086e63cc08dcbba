"""Text that enters and leaves sweep: reading users' files, encoding JSON, and writing a file in one step."""

import itertools
import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from sweep_tool.errors import Origin, SweepError

_DOS_END_OF_FILE = "\x1a"
_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


def read_text(path: Path, limit: int, name: str | None = None) -> str:
    """Read a UTF-8, UTF-16 or UTF-32 file of at most `limit` bytes, and return its text with Unix line ends.

    Messages call the file `name`.
    """
    name = name or str(path)
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise Origin(name).error(f"cannot be read: {error.strerror}") from None
    if len(data) > limit:
        raise Origin(name).error(f"is larger than the limit of {limit >> 20} MB")
    return decode(data, name)


def decode(data: bytes, name: str, fallback: str | None = None) -> str:
    """Turn a file's bytes into text. Any that are not Unicode are refused, unless `fallback` names their encoding.

    `json.detect_encoding` suits any text, because it looks only at the byte-order mark and the first zero bytes.
    Statistical detectors do not: charset-normalizer takes some valid UTF-8 tables for Windows text.
    """
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        if fallback is None:
            line = data.count(b"\n", 0, error.start) + 1
            raise Origin(name, line).error("is not UTF-8 or UTF-16 text; save the file as UTF-8") from None
        text = data.decode(fallback, errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip(_DOS_END_OF_FILE)


def strict_json(value: object, *, compact: bool = False) -> str:
    """Encode a value as JSON, with null for NaN and infinity, which other programs' parsers reject.

    pydantic's encoder could do that, but fails on the text that stands for a path which is not UTF-8.
    """
    encode = partial(json.dumps, separators=(",", ":") if compact else None)
    try:
        return encode(value, allow_nan=False)
    except ValueError:
        return encode(json.loads(encode(value), parse_constant=lambda _: None))


def write_whole(path: Path, write: Callable[[Path], object]) -> None:
    """Have `write` fill a draft, then rename the draft to `path`, so that a failure leaves an earlier file intact."""
    draft = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        write(draft)
        draft.replace(path)
    except OSError as error:
        raise SweepError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        if draft.exists():
            draft.unlink()


def span(seconds: float) -> str:
    """Write a duration in its two largest units, as in 45s, 12m 05s, 3h 20m or 2d 04h."""
    whole = round(seconds)
    for (unit, length), (smaller, smaller_length) in itertools.pairwise(_UNITS):
        if whole >= length:
            return f"{whole // length}{unit} {whole % length // smaller_length:02}{smaller}"
    return f"{whole}s"
