"""Tables in JSON or JSON Lines, in the layouts that pandas, W&B and people's scripts write."""

import json
from typing import Any

import pandas as pd

from sweep_tool.errors import Origin
from sweep_tool.names import flatten
from sweep_tool.roles import Role, guess
from sweep_tool.tables.evaluations import is_evaluation, row_of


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
