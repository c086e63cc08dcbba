"""Numbers as people and spreadsheets write them: `1.3B`, `1,300,000`, `2,31`, `1 300 000`."""

import math
import re
from collections.abc import Iterable

import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.suffixes import POWERS, scaled

BLANKS = frozenset({"", "-", "--", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"})

_NUMBER = re.compile(r"(?P<sign>[-+]?)(?P<digits>[\d.,]{1,60})(?P<exponent>e[-+]?\d{1,3})?(?P<suffix>[a-z]*)", re.ASCII)
# A space or the like between thousands, or a space before a suffix.
_SPACING = re.compile(r"(?<=\d)[\s'’_](?=\d{3}(?!\d))|(?<=\d)\s+(?=[a-z])")
_THOUSANDS_MARK = {".": ",", ",": "."}  # for each decimal mark
_INDIAN_GROUPS = r"[1-9]\d?(,\d\d)+,\d{3}"  # as in 13,00,000


def _readings(text: str) -> dict[str, float]:
    """Return the text's value under each decimal mark that it can be read with."""
    if text.strip().lower().lstrip("+-") in ("inf", "infinity"):
        return dict.fromkeys(_THOUSANDS_MARK, float(text))
    match = _NUMBER.fullmatch(_SPACING.sub("", text.strip().removeprefix("'").lower().replace("−", "-")))
    if not match:
        return {}
    sign, digits, exponent, suffix = match.groups(default="")
    if suffix and suffix not in POWERS:
        return {}
    readings = {}
    for mark, thousands in _THOUSANDS_MARK.items():
        whole, _, fraction = digits.partition(mark)
        if not exponent and re.fullmatch(rf"[1-9]\d{{0,2}}(\{thousands}\d{{3}})+|{_INDIAN_GROUPS}", whole):
            whole = whole.replace(thousands, "")
        if (whole + fraction).isdigit():
            readings[mark] = float(scaled(f"{sign}{whole}.{fraction}{exponent}", suffix))
    return readings


def is_number(text: str) -> bool:
    return bool(_readings(text))


def decimal_marks(cells: Iterable[object]) -> set[str]:
    """Return the decimal marks that some cell can only be read with."""
    readings = (_readings(cell) for cell in set(cells) if isinstance(cell, str))
    return {next(iter(reading)) for reading in readings if len(reading) == 1}


def table_mark(frame: pd.DataFrame) -> str | None:
    """Return the decimal mark that the table's text cells agree on, or else the one noted when it was read."""
    texts = frame.select_dtypes(exclude=["number", "bool"]).head(2000).to_numpy().ravel()
    marks = decimal_marks(cell for cell in texts if isinstance(cell, str))
    return marks.pop() if len(marks) == 1 else frame.attrs.get("decimal")


def parse_column(column: pd.Series, mark: str | None) -> pd.Series:
    """Read a column as floats, with NaN for blanks. `mark` is the decimal mark if the cells do not show theirs."""
    if column.dtype.kind in "iuf":
        return column.astype(float)
    cells = [_text_or_number(cell) for cell in column]
    own_marks = decimal_marks(cells)
    if len(own_marks) == 1:
        (mark,) = own_marks
    elif own_marks:  # the cells disagree
        mark = None
    values: dict[str | float, float] = {}
    for row, cell in zip(column.index, cells, strict=True):
        if cell not in values:
            values[cell] = _parse_cell(cell, mark, where=f"row {row}: {column.name}")
    return pd.Series([values[cell] for cell in cells], index=column.index, dtype=float, name=column.name)


def _text_or_number(cell: object) -> str | float:
    if isinstance(cell, str | int | float):
        return cell
    if cell is None or cell is pd.NA:
        return ""
    return str(cell)


def _parse_cell(cell: str | float, mark: str | None, *, where: str) -> float:
    if not isinstance(cell, str):
        return float(cell)
    if cell.strip().lower() in BLANKS:
        return math.nan
    readings = _readings(cell)
    if not readings:
        raise SweepError(f"{where} is {cell[:60]!r}, which is not a number; correct or remove it")
    if len(set(readings.values())) > 1 and mark is None and "," in cell:
        raise SweepError(
            f"{where} is {cell!r}, which may be {readings['.']:g} or {readings[',']:g}; "
            "save the table with decimal points and no thousands separators"
        )
    return readings.get(mark or ".", next(iter(readings.values())))


def parse_one(value: object, name: str) -> float:
    """Read a number that was given as an argument. `name` says which, in the error."""
    readings = _readings(str(value))
    if "." not in readings:
        raise SweepError(f"{name}: {value!r} is not a number; write it as 1.3e9 or 1.3B")
    return readings["."]


def parse_bytes(value: object, name: str) -> float:
    """Read a size in bytes. `16G` and `16GB` count in thousands, and `16GiB` in 1024s."""
    if match := re.fullmatch(r"([\d.]+) ?([KMGT])(I?)B", str(value).upper()):
        number, prefix, binary = match.groups()
        base = 1024 if binary else 1000
        return parse_one(number, name) * base ** (1 + "KMGT".index(prefix))
    return parse_one(value, name)
