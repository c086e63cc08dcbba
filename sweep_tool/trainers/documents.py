"""Reading the documents to tokenize: text, JSON Lines, Parquet and Hugging Face datasets."""

import gzip
import io
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from sweep_tool.errors import SweepError

_PIECE_SIZE = 1 << 14  # characters of a text file that are tokenized, and held out, together
_RECORD_SUFFIXES = (".jsonl", ".json", ".ndjson", ".parquet")


class Piece(NamedTuple):
    """A document, or part of a long one."""

    text: str
    ends_document: bool


def read_pieces(source: str, *, field: str, config: str | None, split: str) -> Iterator[Piece]:
    """Read a file or a dataset. A text file is one document. Any other source has one in each record's `field`."""
    is_text = os.path.isfile(source) and not source.removesuffix(".gz").endswith(_RECORD_SUFFIXES)
    try:
        if is_text:
            yield from _text_pieces(Path(source))
            return
        for number, record in enumerate(_records(source, field, config, split), 1):
            if not isinstance(record, dict) or not isinstance(record.get(field), str):
                has = f" (it has {', '.join(record)})" if isinstance(record, dict) else ""
                raise SweepError(f"{source}: record {number} has no text under '{field}'{has}; set --field")
            yield Piece(record[field], ends_document=True)
    except (OSError, ValueError, EOFError, KeyError) as error:
        raise SweepError(f"{source} cannot be read as a file or a dataset: {error}") from None


def _lines(path: Path) -> Iterator[str]:
    """Stream the lines of a Unicode file, which may be gzipped."""
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as raw:
        try:
            yield from io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)))
        except UnicodeDecodeError:
            raise SweepError(f"{path} is not UTF-8 or UTF-16 text; convert it") from None


def _text_pieces(path: Path) -> Iterator[Piece]:
    """Cut a text file into pieces. Each cut is before a line that is not indented, where a token starts anyway."""
    text = ""
    for line in _lines(path):
        if len(text) > _PIECE_SIZE and not line[0].isspace():
            yield Piece(text, ends_document=False)
            text = ""
        text += line
    yield Piece(text, ends_document=True)


def _records(source: str, field: str, config: str | None, split: str) -> Iterable[Any]:
    if not os.path.isfile(source):
        return _dataset_records(source, config, split)
    if source.endswith(".parquet"):
        return _parquet_records(source, field)
    return _json_records(Path(source))


def _json_records(path: Path) -> Iterator[Any]:
    for number, line in enumerate(_lines(path), 1):
        try:
            if line.strip():
                yield json.loads(line)
        except ValueError as error:
            raise SweepError(f"{path}:{number}: is not valid JSON: {error}") from None


def _parquet_records(source: str, field: str) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(source)
    columns = [field] if field in file.schema_arrow.names else None  # all of them, for the error to list
    for batch in file.iter_batches(batch_size=1024, columns=columns):
        yield from batch.to_pylist()


def _dataset_records(source: str, config: str | None, split: str) -> Iterable[Any]:
    import datasets

    was_saved_to_disk = Path(source, "dataset_info.json").exists() or Path(source, "dataset_dict.json").exists()
    if was_saved_to_disk:
        saved = datasets.load_from_disk(source)
        return saved[split] if isinstance(saved, dict) else saved
    return datasets.load_dataset(source, config, split=split, streaming=True)
