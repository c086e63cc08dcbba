"""Anyone's table of runs: CSV or TSV as people save them, Parquet, JSON and JSON Lines."""

import csv
import io
import json
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from sweep_tool.errors import Origin, SweepError
from sweep_tool.language.values import flatten
from sweep_tool.laws.columns import ALIASES, find
from sweep_tool.laws.numbers import BLANKS, decimal_marks, parse_column, table_mark
from sweep_tool.text import read_text

MAX_BYTES = 200 << 20
_DELIMITERS = ",;\t|"
_SUMMARY = re.compile(r"((grand )?total|sum|average|mean):?", re.I)
_SAMPLE = 60  # lines in which to look for the header

Record = tuple[int, list[str]]  # a line's number and its cells


def read_table(path: Path) -> pd.DataFrame:
    """Its index is each row's line in the file, or its place from 1, so that messages can name rows."""
    at = Origin(str(path))
    if path.suffix.lower() in (".parquet", ".pq"):
        try:
            frame = pd.read_parquet(path)
        except (OSError, ValueError) as error:
            raise at.error(f"cannot be read as Parquet: {error}") from None
        return frame.reset_index(drop=frame.index.name is None).rename(index=lambda row: row + 1)
    text = read_text(path, MAX_BYTES, fallback="cp1252")
    if "\0" in text[:10_000]:
        raise at.error("is not a text file; save it as CSV, TSV, JSON or Parquet")
    text = re.sub(r"(?m)^(```|//).*", "", text)  # a Markdown fence, or a comment
    bare = re.sub(r"(?m)^#.*", "", text)
    frame = _from_json(bare, at) if re.match(r"\s*(\{|\[\s*[\[{\]])", bare) else _from_delimited(text, at)
    mark = table_mark(frame)
    for name in frame.columns:
        with suppress(SweepError):  # it stays text; if a fit needs it, that names the row
            if not frame[name].map(lambda cell: isinstance(cell, bool | list)).any():
                frame[name] = parse_column(frame[name], mark)
    return frame


def _from_json(text: str, at: Origin) -> pd.DataFrame:
    data: Any
    try:
        data = json.loads(text)
    except RecursionError:
        raise at.error("is nested too deeply") from None
    except ValueError as error:
        if not text.lstrip().startswith("{") or "Extra data" not in str(error):
            raise at.error(f"is not valid JSON: {error}") from None
        return _records(
            {number: _json_line(line, number, at) for number, line in enumerate(text.split("\n"), 1) if line.strip()},
            at,
        )
    if isinstance(data, dict):
        lists = [value for value in data.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
        try:
            if {"columns", "data"} <= data.keys():  # a W&B table, or pandas' "split"
                data = [dict(zip(data["columns"], row, strict=True)) for row in data["data"]]
            elif len(lists) == 1:
                data = lists[0]
            else:  # a column under each key
                data = pd.DataFrame(data).to_dict("records")
        except (ValueError, TypeError):
            raise at.error("holds no table; expected a list of objects, one for each run") from None
    return _records(dict(enumerate(data, 1)), at)


def _json_line(line: str, number: int, at: Origin) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError) as error:
        raise Origin(at.file, number).error(f"is not valid JSON: {error}") from None


def _records(rows: dict[int, Any], at: Origin) -> pd.DataFrame:
    for number, row in rows.items():
        if not isinstance(row, dict):
            raise at.error(f"row {number} is not an object with a value for each column")
    return pd.DataFrame([flatten(row) for row in rows.values()], index=list(rows))


def _split(text: str, delimiter: str, at: Origin) -> list[Record]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    records, line = [], 1
    try:
        for cells in reader:
            cells = [cell.strip().strip("\ufeff\u200b") for cell in cells]
            if any(cells) and not re.match(r"#(?!\s*(of )?(param|token)|$)|sep=", cells[0], re.I):
                records.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise Origin(at.file, line).error(f"cannot be read as a table ({error}); check its quotes") from None
    return records


def _header_score(cells: list[str]) -> tuple[int, int]:
    """How many parts of a law the cells name, and how many are not numbers."""
    words = [cell for cell in cells if cell.lower() not in BLANKS and not re.fullmatch(r"[-+\d.,eE ]+", cell)]
    return sum(any(find(role, [word]) for word in words[:200]) for role in ALIASES), len(words)


def _from_delimited(text: str, at: Origin) -> pd.DataFrame:
    head = "\n".join(text.split("\n", _SAMPLE)[:_SAMPLE])
    candidates = []
    for delimiter in _DELIMITERS + " ":
        with suppress(SweepError):
            records = _split(head, delimiter, at)
            widths = Counter(len(cells) for _, cells in records)
            for line, cells in records[:12]:
                if len(cells) > 1 and (delimiter != " " or widths[len(cells)] > len(records) / 2):
                    named, words = _header_score(cells)
                    candidates.append(
                        ((delimiter != " ", min(named, 2), widths[len(cells)], named, words, -line), delimiter, line)
                    )
    if not candidates:
        raise at.error("holds no table; expected a header line, then rows separated by commas, semicolons or tabs")
    _, delimiter, start = max(candidates)
    (_, header), *body = (record for record in _split(text, delimiter, at) if record[0] >= start)
    for line, cells in body[-2:]:
        if _SUMMARY.fullmatch(cells[0]) and sum(other[0] == cells[0] for _, other in body) == 1:
            raise Origin(at.file, line).error(
                f"'{cells[0]}' looks like a summary of the rows above; remove it, or rename the run"
            )
    rows = {}
    for line, cells in body:
        if cells == header or all(re.fullmatch(r"[-:= ]*", cell) for cell in cells):  # a repeated header, or a rule
            continue
        if any(cells[len(header) :]):
            hint = "quote numbers that hold a comma" if delimiter == "," else "check its separators"
            raise Origin(at.file, line).error(f"has {len(cells)} cells under a header of {len(header)}; {hint}")
        rows[line] = (cells + [""] * len(header))[: len(header)]
    frame = pd.DataFrame(list(rows.values()), index=list(rows), columns=range(len(header)), dtype=object)
    frame = frame[[index for index, name in enumerate(header) if name]].set_axis(list(filter(None, header)), axis=1)
    if not frame.columns.is_unique:
        raise Origin(at.file, start).error(
            f"two columns are called '{frame.columns[frame.columns.duplicated()][0]}'; rename one"
        )
    if delimiter == ";" and "." not in decimal_marks(frame.head(2000).to_numpy().ravel()) and "," in text:
        frame.attrs["decimal"] = ","  # why a spreadsheet turns to semicolons
    return frame
