"""The result files of lm-evaluation-harness. Each is one model's row, which joins that model's run in another table."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

import pandas as pd

from sweep_tool.errors import SweepError

MODEL = "evaluated_model"  # the column that marks such a row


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
    row: dict[str, Any] = {MODEL: f"{model}@{args['revision']}" if args.get("revision") else model}
    if size := config.get("model_num_parameters"):
        row["n_params"] = size
    for task, scores in document["results"].items():
        for name, value in scores.items():
            if isinstance(value, int | float):
                row[f"{task}.{name.removesuffix(',none').replace(',', '.')}"] = value
    return row


def by_model(evaluations: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Put each model's files in one row. Where several have a task, the last counts."""
    return pd.concat(evaluations).groupby(MODEL, as_index=False, sort=False).last()


def with_evaluations(tables: dict[str, pd.DataFrame], models: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Add each model's scores to the one run that has its name, or a part of its path, in some cell."""
    tables = {name: table.copy() for name, table in tables.items()}
    for _, row in models.iterrows():
        source, index = _run_of(row[MODEL], tables)
        for column, value in row.drop([MODEL, "n_params"], errors="ignore").dropna().items():
            tables[source].loc[index, str(column)] = value
    return tables


def _run_of(model: str, tables: dict[str, pd.DataFrame]) -> tuple[str, Any]:
    path, _, _ = model.partition("@")
    for name in dict.fromkeys([model, path, *reversed(PurePosixPath(path).parts)]):
        found = [
            (source, index) for source, table in tables.items() for index in table.index[table.eq(name).any(axis=1)]
        ]
        if len(found) == 1:
            return found[0]
    raise SweepError(f"no single run is the evaluated model '{model}'; give its row a column with that name or path")
