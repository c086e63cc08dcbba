"""Reading anyone's table of runs from a file: Parquet, JSON, JSON Lines, or delimited text such as CSV."""

import re
from contextlib import suppress
from pathlib import Path

import pandas as pd

from sweep_tool.errors import Origin, SweepError
from sweep_tool.frames.delimited_table import parse_delimited
from sweep_tool.frames.json_table import parse_json
from sweep_tool.laws.numbers import parse_column, table_mark
from sweep_tool.text import read_text

MAX_BYTES = 200 << 20

_FENCE_OR_SLASH_COMMENT = re.compile(r"^(```|//).*", re.MULTILINE)
_HASH_COMMENT = re.compile(r"^#.*", re.MULTILINE)
_OPENS_JSON = re.compile(r"\s*(\{|\[\s*[\[{\]])")  # a bracket before a word may be a header, as in "[step],loss"


def read_table(path: Path) -> pd.DataFrame:
    """Read a table of runs. Unless it is Parquet, the contents decide its format, whatever the file is called.

    The index is each row's line in the file, or else its position from 1, so that messages can name rows.
    """
    if path.suffix.lower() in (".parquet", ".pq"):
        return _read_parquet(path)
    at = Origin(str(path))
    text = read_text(path, MAX_BYTES, fallback="cp1252")
    if "\0" in text[:10_000]:
        raise at.error("is not a text file; save it as CSV, TSV, JSON or Parquet")
    text = _FENCE_OR_SLASH_COMMENT.sub("", text)
    uncommented = _HASH_COMMENT.sub("", text)  # only for JSON, because a CSV's header may start with "# params"
    frame = parse_json(uncommented, at) if _OPENS_JSON.match(uncommented) else parse_delimited(text, at)
    _convert_numbers(frame)
    return frame


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        frame = pd.read_parquet(path)
    except (OSError, ValueError) as error:
        raise Origin(str(path)).error(f"cannot be read as Parquet: {error}") from None
    return frame.reset_index(drop=frame.index.name is None).rename(index=lambda row: row + 1)


def _convert_numbers(frame: pd.DataFrame) -> None:
    """Convert each column that holds only numbers. The others stay text, and a fit that needs one names the bad row."""
    decimal_mark = table_mark(frame)
    for name in frame.columns:
        if frame[name].map(lambda cell: isinstance(cell, bool | list)).any():
            continue
        with suppress(SweepError):
            frame[name] = parse_column(frame[name], decimal_mark)
