"""Writing a DataFrame as CSV, JSON, Parquet or LaTeX."""

import json
from pathlib import Path

import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.frames.latex import frame_as_latex
from sweep_tool.text import strict_json, write_whole

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠")


def _csv_cell(value: object) -> object:
    """Write a list as JSON, and put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value


def _csv_column(column: pd.Series) -> pd.Series:
    return column if pd.api.types.is_numeric_dtype(column) else column.map(_csv_cell)


def _write_csv(frame: pd.DataFrame, path: Path) -> None:
    safe = frame.apply(_csv_column).rename(columns=_csv_cell)
    text = safe.to_csv(index=False, lineterminator="\r\n")
    encoding = "utf-8" if text.isascii() else "utf-8-sig"  # Excel recognises UTF-8 only by its byte-order mark
    path.write_bytes(text.encode(encoding, errors="replace"))


def _write_json(frame: pd.DataFrame, path: Path) -> None:
    """Write a list with one row on each line. pandas' own writer would round the numbers."""
    rows = (strict_json(row) for row in frame.to_dict("records"))
    path.write_text("[\n" + ",\n".join(rows) + "\n]\n")


def _parquet_column(column: pd.Series) -> pd.Series:
    """Turn a column of lists or of mixed types into text, because a Parquet column has one type."""
    if column.dtype != object:
        return column
    types = set(column.dropna().map(type))
    if len(types) <= 1 and list not in types:
        return column
    return column.map(lambda value: value if isinstance(value, str) else json.dumps(value), na_action="ignore")


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    frame.apply(_parquet_column).to_parquet(path, index=False)


def _write_latex(frame: pd.DataFrame, path: Path) -> None:
    path.write_text("% Needs \\usepackage{booktabs}.\n" + frame_as_latex(frame), encoding="utf-8")


_WRITERS = {".csv": _write_csv, ".json": _write_json, ".parquet": _write_parquet, ".tex": _write_latex}


def export(frame: pd.DataFrame, path: Path) -> None:
    """Write a frame in the format that the file's suffix names."""
    writer = _WRITERS.get(path.suffix.lower())
    if writer is None:
        raise SweepError(f"{path}: the name must end in {', '.join(_WRITERS)}")
    write_whole(path, lambda draft: writer(frame, draft))
