"""Reading anyone's table of runs from a file: text such as CSV or JSON, a spreadsheet, or a binary format."""

import io
import json
import re
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.tar import TarFileSystem
from fsspec.utils import infer_compression

from sweep_tool.errors import Origin, SweepError
from sweep_tool.laws.table.delimited import parse_delimited
from sweep_tool.laws.table.evaluations import is_evaluation, row_of
from sweep_tool.laws.table.numbers import parse_column, table_mark
from sweep_tool.names import flatten
from sweep_tool.roles import Role
from sweep_tool.roles.guessing import guess
from sweep_tool.text import decode

# Tables in JSON or JSON Lines, in the layouts that pandas, W&B and people's scripts write.


def parse_json(text: str, at: Origin) -> pd.DataFrame:
    """Parse a table of runs. Nested objects become columns with dotted names."""
    rows = _numbered_rows(text, at)
    for number, row in rows.items():
        if not isinstance(row, dict):
            raise at.error(f"row {number} is not an object with a value for each column")
    return pd.DataFrame([flatten(row) for row in rows.values()], index=list(rows))


def _numbered_rows(text: str, at: Origin) -> dict[int, Any]:
    """Return the rows by their line in JSON Lines, or by their position from 1 in JSON."""
    try:
        document = json.loads(text)
    except RecursionError:
        raise at.error("is nested too deeply") from None
    except ValueError as error:
        if _starts_with_whole_object(text):
            return _json_lines(text, at)
        raise at.error(f"is not valid JSON: {error}") from None
    rows = _rows_in_object(document, at) if isinstance(document, dict) else document
    return dict(enumerate(rows, 1))


def _starts_with_whole_object(text: str) -> bool:
    try:
        first, _end = json.JSONDecoder().raw_decode(text.lstrip(" \t\n"))
    except (ValueError, RecursionError):
        return False
    return isinstance(first, dict)


def _json_lines(text: str, at: Origin) -> dict[int, Any]:
    rows = {}
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            rows[number] = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise Origin(at.file, number).error(f"is not valid JSON: {error}") from None
    return rows


def _rows_in_object(document: dict[str, Any], at: Origin) -> list[Any]:
    if is_evaluation(document):
        return [row_of(document)]
    lists_of_objects = {key: value for key, value in document.items() if _is_list_of_objects(value)}
    try:
        if "columns" in document and "data" in document:  # a W&B table, or pandas' "split" layout
            return [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]
        if len(lists_of_objects) == 1:  # as in {"runs": [...]}
            return next(iter(lists_of_objects.values()))
        if lists_of_objects:  # as in {"adamw": [...], "muon": [...]}
            return [{"key": key, **row} for key, rows in lists_of_objects.items() for row in rows]
        if all(map(_is_run, document.values())):
            return [{"key": key, **row} for key, row in document.items()]  # a run under each key
        if not any(isinstance(value, dict | list) for value in document.values()):  # JSON Lines with one line
            return [document]
        return pd.DataFrame(document).to_dict("records")  # a column under each key
    except (ValueError, TypeError):
        raise at.error("holds no table; expected a list of objects, one for each run") from None


def _is_run(value: object) -> bool:
    return isinstance(value, dict) and Role.LOSS in map(guess, flatten(value))


def _is_list_of_objects(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


# The main part.

MAX_BYTES = 200 << 20  # once decompressed

_SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PICKLES = (".pkl", ".pickle")
_TYPED_FORMATS: dict[str, Callable[[io.BytesIO], pd.DataFrame]] = {
    ".parquet": pd.read_parquet,
    ".pq": pd.read_parquet,
    ".feather": pd.read_feather,
    ".arrow": pd.read_feather,
    ".orc": pd.read_orc,
    ".dta": pd.read_stata,
    ".xml": lambda file: pd.read_xml(file, parser="etree"),
}

_FENCE_OR_SLASH_COMMENT = re.compile(r"^(```|//).*", re.MULTILINE)
_HASH_COMMENT = re.compile(r"^#.*", re.MULTILINE)
_OPENS_JSON = re.compile(r"\s*(\{|\[\s*[\[{\]])")  # a bracket before a word may be a header, as in "[step],loss"


def read_table(path: Path) -> pd.DataFrame:
    """Read a table of runs. The suffix names a compression or a binary format; among texts, the contents decide.

    The index is each row's line in the file, or else its position from 1, so that messages can name rows.
    """
    at = Origin(str(path))
    suffix = (Path(path.stem) if infer_compression(path.name) else path).suffix.lower()
    if suffix in _PICKLES:
        raise at.error("is a pickle, which can run any code when it is opened; pass its DataFrame to sweep_tool.fit")
    if zipfile.is_zipfile(path) and suffix not in _SPREADSHEETS and len(zipfile.ZipFile(path).namelist()) > 1:
        raise at.error("cannot be read: it holds several files; unpack it, and name the table")
    data = _decompressed(path, at)
    if suffix in _TYPED_FORMATS:
        return _read_typed(data, suffix, at)
    frame = _read_spreadsheet(data, at) if suffix in _SPREADSHEETS else _read_text(data, at)
    _convert_numbers(frame)
    return frame


def _decompressed(path: Path, at: Origin) -> bytes:
    try:
        with LocalFileSystem().open(str(path.absolute()), compression="infer") as file:
            data = file.read(MAX_BYTES + 1)
        if ".tar" in map(str.lower, path.suffixes) and len(data) <= MAX_BYTES:
            archive = TarFileSystem(io.BytesIO(data))
            (name,) = archive.find("")
            data = archive.cat_file(name)
    except Exception as error:  # each compression has errors of its own
        raise at.error(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None
    if len(data) > MAX_BYTES:
        raise at.error(f"is larger than the limit of {MAX_BYTES >> 20} MB")
    return data


def _read_text(data: bytes, at: Origin) -> pd.DataFrame:
    text = decode(data, at.file, fallback="cp1252")
    if "\0" in text[:10_000]:
        raise at.error("is not a text file; give it its format's suffix, or save it as CSV, JSON or Parquet")
    text = _FENCE_OR_SLASH_COMMENT.sub("", text)
    uncommented = _HASH_COMMENT.sub("", text)  # only for JSON, because a CSV's header may start with "# params"
    return parse_json(uncommented, at) if _OPENS_JSON.match(uncommented) else parse_delimited(text, at)


def _read_typed(data: bytes, suffix: str, at: Origin) -> pd.DataFrame:
    try:
        frame = _TYPED_FORMATS[suffix](io.BytesIO(data))
    except Exception as error:  # each format has errors of its own
        raise at.error(f"cannot be read as {suffix[1:].capitalize()}: {error}") from None
    return frame.reset_index(drop=frame.index.name is None).rename(index=lambda row: row + 1)


def _read_spreadsheet(data: bytes, at: Origin) -> pd.DataFrame:
    """Read each sheet as text is read, so that it may have a title. Several sheets of runs get the column `sheet`."""
    try:
        sheets = pd.read_excel(io.BytesIO(data), sheet_name=None, header=None, dtype=object, engine="calamine")
    except Exception as error:
        raise at.error(f"cannot be read as a spreadsheet: {error}") from None
    tables = {
        name: parse_delimited(cells.to_csv(header=False, index=False), at)
        for name, cells in sheets.items()
        if min(cells.shape) > 1
    }
    if not tables:
        raise at.error("holds no table; expected a row of column names, then a row for each run")
    with_losses = {name: table for name, table in tables.items() if Role.LOSS in map(guess, table.columns)}
    if len(with_losses) < 2:
        return next(iter((with_losses or tables).values()))
    return pd.concat(
        table.assign(sheet=name).set_axis([f"{name}:{row}" for row in table.index])
        for name, table in with_losses.items()
    )


def _convert_numbers(frame: pd.DataFrame) -> None:
    """Convert each column that holds only numbers. The others stay text, and a fit that needs one names the bad row."""
    decimal_mark = table_mark(frame)
    for name in frame.columns:
        if frame[name].map(lambda cell: isinstance(cell, bool | list)).any():
            continue
        with suppress(SweepError):
            frame[name] = parse_column(frame[name], decimal_mark)
