"""Numbers as people and spreadsheets write them: `1.3B`, `1,300,000`, `2,31`, `1 300 000`."""

import math
import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.suffixes import POWERS, scaled

BLANKS = frozenset({"", "-", "--", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"})

_NUMBER = re.compile(r"([-+]?)([\d.,]{1,60})(e[-+]?\d{1,3})?([a-z]*)", re.ASCII)
_SPACING = re.compile(r"(?<=\d)[\s'’_](?=\d{3}(?!\d))|(?<=\d)\s+(?=[a-z])")
_OTHER = {".": ",", ",": "."}


def _split(text: str) -> tuple[str, str, str, str] | None:
    match = _NUMBER.fullmatch(_SPACING.sub("", text.strip().removeprefix("'").lower().replace("−", "-")))
    return match.groups("") if match and match[4] in ("", *POWERS) else None  # type: ignore[return-value]


def _readings(text: str) -> dict[str, float]:
    """The value under each decimal mark that the text allows."""
    if text.strip().lower().lstrip("+-") in ("inf", "infinity"):
        return dict.fromkeys(_OTHER, float(text))
    parts = _split(text)
    if parts is None:
        return {}
    sign, digits, exponent, suffix = parts
    found = {}
    for mark, grouping in _OTHER.items():
        whole, _, fraction = digits.partition(mark)
        grouped = not exponent and re.fullmatch(rf"[1-9]\d{{0,2}}(\{grouping}\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}}", whole)
        if (grouped or re.fullmatch(r"\d*", whole)) and re.fullmatch(r"\d*", fraction) and (whole or fraction):
            found[mark] = float(scaled(f"{sign}{whole.replace(grouping, '')}.{fraction}{exponent}", suffix))
    return found


def decimal_marks(cells: Iterable[Any]) -> set[str]:
    """The marks that some cell can only be read with."""
    readings = (_readings(cell) for cell in set(cells) if isinstance(cell, str))
    return {next(iter(reading)) for reading in readings if len(reading) == 1}


def table_mark(frame: pd.DataFrame) -> str | None:
    texts = frame.select_dtypes(exclude=["number", "bool"]).head(2000).to_numpy().ravel()
    marks = decimal_marks(cell for cell in texts if isinstance(cell, str))
    return marks.pop() if len(marks) == 1 else frame.attrs.get("decimal")


def parse_column(column: pd.Series, mark: str | None) -> pd.Series:
    """Floats, with NaN for blanks. The column's own cells say what its decimal mark is; failing that, `mark` does."""
    if column.dtype.kind in "iuf":
        return column.astype(float)
    cells = [
        cell if isinstance(cell, str | int | float) else "" if cell is None or cell is pd.NA else str(cell)
        for cell in column
    ]
    own = decimal_marks(cells)
    mark = own.pop() if len(own) == 1 else None if own else mark
    values: dict[Any, float] = {}
    for row, cell in zip(column.index, cells, strict=True):
        if cell in values:
            continue
        if not isinstance(cell, str) or cell.strip().lower() in BLANKS:
            values[cell] = math.nan if isinstance(cell, str) else float(cell)
            continue
        readings = _readings(cell)
        if not readings:
            raise SweepError(f"row {row}: {column.name} is {cell[:60]!r}, which is not a number; correct or remove it")
        if len(set(readings.values())) > 1 and mark is None and "," in cell:
            raise SweepError(
                f"row {row}: {column.name} is {cell!r}, which may be {readings['.']:g} or {readings[',']:g}; "
                "save the table with decimal points and no thousands separators"
            )
        values[cell] = readings.get(mark or ".", next(iter(readings.values())))
    return pd.Series([values[cell] for cell in cells], column.index, float, column.name)


def parse_one(value: Any, name: str) -> float:
    readings = _readings(str(value))
    if "." not in readings:
        raise SweepError(f"{name}: {value!r} is not a number; write it as 1.3e9 or 1.3B")
    return readings["."]


def parse_bytes(value: Any, name: str) -> float:
    """`16G` and `16GB` count in thousands, and `16GiB` in 1024s."""
    if match := re.fullmatch(r"([\d.]+) ?([KMGT])(I?)B", str(value).upper()):
        return parse_one(match[1], name) * (1024 if match[3] else 1000) ** (1 + "KMGT".index(match[2]))
    return parse_one(value, name)
