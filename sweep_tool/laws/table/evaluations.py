"""The result files of lm-evaluation-harness. Each is one model's row, which joins that model's run in another table."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any

import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.options import split_names

MODEL = "evaluated_model"  # the column that marks such a row
_HOW = ".evaluated_with"  # ends the column that says how a task was scored
_PART_OF_THE_MODEL = ("revision", "subfolder", "peft", "delta", "gguf_file")
_REPEATABLE = 0.01  # the share by which two scorings of one model may differ


def is_evaluation(document: dict[str, Any]) -> bool:
    results = document.get("results")
    has_tasks = isinstance(results, dict) and all(isinstance(scores, dict) for scores in results.values())
    return has_tasks and not {"configs", "config", "versions"}.isdisjoint(document)


def row_of(document: dict[str, Any]) -> dict[str, Any]:
    """Name each score TASK.METRIC, as the trainer `lm_eval` does."""
    config = document.get("config") if isinstance(document.get("config"), dict) else {}
    assert config is not None
    args = config.get("model_args") or {}
    if not isinstance(args, dict):
        args = dict(pair.partition("=")[::2] for pair in str(args).split(","))
    model = str(args.get("pretrained") or document.get("model_name") or "")
    row: dict[str, Any] = {
        MODEL: "@".join([model, *(str(args[name]) for name in _PART_OF_THE_MODEL if args.get(name))])
    }
    if size := config.get("model_num_parameters"):
        row["n_params"] = size
    for task, scores in document["results"].items():
        row[task + _HOW] = _how_scored(document, task)
        for name, value in scores.items():
            if isinstance(value, int | float):
                row[f"{task}.{name.removesuffix(',none').replace(',', '.')}"] = value
    return row


def _how_scored(document: dict[str, Any], task: str) -> str:
    def under(section: str, key: str) -> Any:
        values = document.get(section)
        return values.get(key) if isinstance(values, dict) else None

    shots = under("n-shot", task) or under("config", "num_fewshot") or 0
    limit = under("config", "limit")
    parts = [f"{shots} shots", limit and f"--limit {limit}", document.get("chat_template") and "a chat template"]
    return ", ".join(filter(None, parts))


def by_model(evaluations: Mapping[str, pd.DataFrame], score: str | None) -> pd.DataFrame:
    """Put each model's files in one row. `evaluations` goes by file, and `score` names the columns to be used."""
    table = pd.concat([each.set_axis([file]) for file, each in evaluations.items()])
    ways = [name for name in table if name.endswith(_HOW)]
    used = [name for name in table if any(fnmatchcase(name, pattern) for pattern in split_names(score))]
    for way in ways:
        if scores := [name for name in used if name.startswith(way.removesuffix(_HOW) + ".") and name != way]:
            _check_alike(table, way, scores)
    return table.drop(columns=ways).groupby(MODEL, sort=False).last().copy().reset_index()


def _check_alike(table: pd.DataFrame, way: str, scores: list[str]) -> None:
    kinds = table[way].dropna().drop_duplicates()
    if len(kinds) > 1:
        listed = "; ".join(f"{file} has {kind}" for file, kind in kinds.items())
        raise SweepError(f"{way.removesuffix(_HOW)} was scored in different ways: {listed}; give the files of one way")
    for name in scores:
        for model, values in table[name].dropna().groupby(table[MODEL][table[name].notna()]):
            if values.max() - values.min() > _REPEATABLE * abs(values.max()):
                files = f"{values.idxmin()} and {values.idxmax()}"
                raise SweepError(f"{files} disagree on {name} of {model}, as two checkpoints would; give only one")


def with_evaluations(tables: dict[str, pd.DataFrame], models: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Add each model's scores to the one run that has its name, or a part of its path, in some cell."""
    scores: dict[str, dict[Any, pd.Series]] = {name: {} for name in tables}
    joined: dict[tuple[str, Any], str] = {}
    for _, row in models.iterrows():
        source, index = _run_of(row[MODEL], tables)
        if (other := joined.setdefault((source, index), row[MODEL])) != row[MODEL]:
            raise SweepError(
                f"the models '{other}' and '{row[MODEL]}' both match row {index} of {source}; give only the files of "
                "the checkpoint whose loss that row has"
            )
        scores[source][index] = row.drop([MODEL, "n_params"], errors="ignore").dropna()
    return {name: _with_columns(table, pd.DataFrame(scores[name]).T.infer_objects()) for name, table in tables.items()}


def _with_columns(table: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    shared = table.columns.intersection(new.columns)
    updated = table.assign(**{name: new[name].combine_first(table[name]) for name in shared})
    joined = pd.concat([updated, new.drop(columns=shared).reindex(table.index)], axis=1)
    joined.attrs = table.attrs
    return joined


def _run_of(model: str, tables: dict[str, pd.DataFrame]) -> tuple[str, Any]:
    path, _, _ = model.partition("@")
    for name in dict.fromkeys([model, path, *reversed(PurePosixPath(path).parts)]):
        found = [
            (source, index) for source, table in tables.items() for index in table.index[table.eq(name).any(axis=1)]
        ]
        if len(found) == 1:
            return found[0]
    raise SweepError(f"no single run is the evaluated model '{model}'; give its row a column with that name or path")
