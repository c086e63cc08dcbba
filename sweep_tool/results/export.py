"""Writing a DataFrame to a file that other programs, spreadsheets among them, read as it is meant."""

import json
import math
from pathlib import Path
from typing import Any

import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.text import write_whole

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠")


def _cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text."""
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) else value


def _write_csv(frame: pd.DataFrame, path: Path) -> None:
    safe = frame.apply(lambda column: column if column.dtype.kind in "biuf" else column.map(_cell)).rename(
        columns=_cell
    )
    text = safe.to_csv(index=False, lineterminator="\r\n")
    path.write_bytes(text.encode("utf-8" if text.isascii() else "utf-8-sig", "replace"))  # Excel needs the mark


def finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {name: finite(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _write_json(frame: pd.DataFrame, path: Path) -> None:
    rows = (json.dumps(finite(row)) for row in frame.to_dict("records"))  # pandas' own writer rounds
    path.write_text("[\n" + ",\n".join(rows) + "\n]\n")


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    def uniform(column: pd.Series) -> pd.Series:
        kinds = set(column.dropna().map(type)) if column.dtype == object else set()
        if len(kinds) < 2 and list not in kinds:
            return column
        return column.map(lambda value: value if isinstance(value, str) else json.dumps(value), na_action="ignore")

    frame.apply(uniform).to_parquet(path, index=False)


_WRITERS = {".csv": _write_csv, ".json": _write_json, ".parquet": _write_parquet}


def export(frame: pd.DataFrame, path: Path) -> None:
    writer = _WRITERS.get(path.suffix.lower())
    if writer is None:
        raise SweepError(f"{path}: the name must end in {', '.join(_WRITERS)}")
    write_whole(path, lambda draft: writer(frame, draft))
