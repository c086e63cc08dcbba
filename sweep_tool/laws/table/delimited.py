"""Tables in delimited text as people save them: CSV, TSV, Markdown, or columns aligned with spaces.

The csv module splits the cells. What is left to do here is to find the header, which may be below a title, and the
delimiter. Both are chosen by which line best names the columns of a scaling law, which `csv.Sniffer` cannot know.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from sweep_tool.errors import Origin, SweepError
from sweep_tool.laws.table.numbers import BLANKS, decimal_marks
from sweep_tool.roles.guessing import guess, has_usual_name

_DELIMITERS = ",;\t| "
_SAMPLE_LINES = 60  # the header and the delimiter are chosen from this much of the file
_HEADER_WITHIN = 12  # the header is among this many records at the top
_MAX_NAMES = 200  # of a line's cells, this many are searched for the columns of a law
_SAMPLE_ROWS = 2000  # the decimal mark is chosen from this many rows
_INVISIBLE = "\ufeff\u200b"  # a byte-order mark and a zero-width space

# A comment, or Excel's "sep=;" line. "#", "# params" and "# of tokens" are names of columns.
_COMMENT = re.compile(r"#(?!\s*(of )?(param|token)|$)|sep=", re.IGNORECASE)
_SUMMARY = re.compile(r"((grand )?total|sum|average|mean):?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+\d.,eE ]+")
_RULE = re.compile(r"[-:= ]*")  # a cell of the line under a Markdown header


class _Record(NamedTuple):
    line: int  # where it starts; a quoted cell may span lines
    cells: list[str]


class _Likelihood(NamedTuple):
    """How much a record looks like the header. These compare as tuples, so the fields are in order of importance."""

    has_real_delimiter: bool  # any but a space, which also separates the words of a title
    law_columns_up_to_two: int  # two are enough to tell a header from a title
    records_as_wide: int
    law_columns: int
    words: int  # cells that are neither numbers nor blank
    earliness: int


class _Header(NamedTuple):
    """A line that may be the header, when split at a delimiter."""

    likelihood: _Likelihood
    delimiter: str
    line: int


def parse_delimited(text: str, at: Origin) -> pd.DataFrame:
    """Parse a table into cells of text, indexed by line."""
    best = max(_possible_headers(text, at), default=None)
    if best is None:
        raise at.error("holds no table; expected a header line, then rows separated by commas, semicolons or tabs")
    header, *body = (record for record in _split(text, best.delimiter, at) if record.line >= best.line)
    _refuse_summary_row(body, at)
    frame = _named_columns(_rows(header, body, best.delimiter, at), header, at)
    if best.delimiter == ";" and "," in text and not _has_decimal_points(frame):
        frame.attrs["decimal"] = ","  # spreadsheets use semicolons where the comma is the decimal mark
    return frame


def _split(text: str, delimiter: str, at: Origin) -> list[_Record]:
    """Split text into records, leaving out empty ones and comments."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    records = []
    line = 1
    try:
        for raw_cells in reader:
            cells = [cell.strip().strip(_INVISIBLE) for cell in raw_cells]
            if any(cells) and not _COMMENT.match(cells[0]):
                records.append(_Record(line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise Origin(at.file, line).error(f"cannot be read as a table ({error}); check its quotes") from None
    return records


def _possible_headers(text: str, at: Origin) -> Iterator[_Header]:
    sample = "\n".join(text.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES])
    for delimiter in _DELIMITERS:
        try:
            records = _split(sample, delimiter, at)
        except SweepError:
            continue
        count_by_width = Counter(len(record.cells) for record in records)
        for record in records[:_HEADER_WITHIN]:
            records_as_wide = count_by_width[len(record.cells)]
            if len(record.cells) < 2:
                continue
            if delimiter == " " and records_as_wide <= len(records) / 2:  # prose, since most lines differ from it
                continue
            yield _Header(_likelihood(record, delimiter, records_as_wide), delimiter, record.line)


def _likelihood(record: _Record, delimiter: str, records_as_wide: int) -> _Likelihood:
    words = [cell for cell in record.cells if cell.lower() not in BLANKS and not _NUMBER.fullmatch(cell)]
    roles = {role for word in words[:_MAX_NAMES] if (role := guess(word)) and has_usual_name(word, role)}
    return _Likelihood(
        has_real_delimiter=delimiter != " ",
        law_columns_up_to_two=min(len(roles), 2),
        records_as_wide=records_as_wide,
        law_columns=len(roles),
        words=len(words),
        earliness=-record.line,
    )


def _refuse_summary_row(body: list[_Record], at: Origin) -> None:
    """Refuse a row such as "Total" among the last two, because it would be fitted as if it were a run."""
    labels = [record.cells[0] for record in body]
    for record in body[-2:]:
        label = record.cells[0]
        if _SUMMARY.fullmatch(label) and labels.count(label) == 1:
            raise Origin(at.file, record.line).error(
                f"'{label}' looks like a summary of the rows above; remove it, or rename the run"
            )


def _rows(header: _Record, body: list[_Record], delimiter: str, at: Origin) -> dict[int, list[str]]:
    """Return the rows by line, each as wide as the header. Repeats of the header and ruled lines are left out."""
    width = len(header.cells)
    rows = {}
    for line, cells in body:
        if cells == header.cells or all(_RULE.fullmatch(cell) for cell in cells):
            continue
        if any(cells[width:]):
            hint = "quote numbers that hold a comma" if delimiter == "," else "check its separators"
            raise Origin(at.file, line).error(f"has {len(cells)} cells under a header of {width}; {hint}")
        rows[line] = cells[:width] + [""] * (width - len(cells))
    return rows


def _named_columns(rows: dict[int, list[str]], header: _Record, at: Origin) -> pd.DataFrame:
    """Make a frame of the columns that have a name, which leaves out a saved index and Markdown's edges."""
    frame = pd.DataFrame(list(rows.values()), index=list(rows), columns=header.cells, dtype=object)
    frame = frame.drop(columns="", errors="ignore")
    repeated = frame.columns[frame.columns.duplicated()]
    if not repeated.empty:
        raise Origin(at.file, header.line).error(f"two columns are called '{repeated[0]}'; rename one")
    return frame


def _has_decimal_points(frame: pd.DataFrame) -> bool:
    return "." in decimal_marks(frame.head(_SAMPLE_ROWS).to_numpy().ravel())
