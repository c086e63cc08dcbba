"""A sweep's settings: its runs gathered by everything but the seed."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, TypedDict

from sweep_tool.attempt.outcome import OUT_OF_MEMORY
from sweep_tool.laws.table.seeds import SeedMean, mean_over_seeds
from sweep_tool.report.content.table import RunTable
from sweep_tool.roles import SCALES, Role
from sweep_tool.status.columns import Table
from sweep_tool.status.view import View
from sweep_tool.store.records import State


@dataclass(frozen=True)
class SeedGroup:
    values: dict[str, Any]  # the row of its first seed
    labels: dict[str, str]  # each key's value, in a form that can be compared and hashed
    places: list[int]  # of its runs in the table
    result: SeedMean | None  # None until a seed has finished
    setback: str | None  # what kept it from a result, such as "ran out of memory"

    @property
    def mean(self) -> float | None:
        """None also if a seed diverged, since the mean would then be of the lucky ones."""
        return self.result.mean if self.result and self.result.is_stable else None


@dataclass(frozen=True)
class SeedGroups:
    keys: list[str]  # the parameters that tell them apart
    tuned: list[str]  # the keys whose best value is sought, such as the learning rate
    scales: list[str]  # the parameters of which more is expected to be better
    all: list[SeedGroup]
    sign: int  # 1 if a lower metric is better, and otherwise -1


class SettingMean(TypedDict):
    places: list[int]
    mean: float
    deviation: float
    seeds: int


def gather(view: View, results: Table, table: RunTable) -> SeedGroups:
    rows, parameters = results.rows, table["parameters"]
    seeds = view.roles.names(Role.SEED)
    swept = [name for name in view.varied if name in parameters]
    keys = [name for name in _telling_apart(rows, swept, parameters) if name not in seeds]
    places: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for place, row in enumerate(rows):
        places[tuple(repr(row.get(name)) for name in keys)].append(place)
    tuned = {view.roles.name(Role.LR), view.roles.name(Role.BATCH), *(key.name for key in view.sweep.free)}
    return SeedGroups(
        keys=keys,
        tuned=[name for name in keys if name in tuned],
        scales=view.roles.names(*SCALES, Role.STEPS),
        all=[
            SeedGroup(
                values=rows[own[0]],
                labels=dict(zip(keys, labels, strict=True)),
                places=own,
                result=_result([rows[place] for place in own], table["metric"]),
                setback=_setback([rows[place] for place in own]),
            )
            for labels, own in places.items()
        ],
        sign=-1 if view.metric and view.metric.goal == "max" else 1,
    )


def _telling_apart(rows: list[dict[str, Any]], swept: list[str], others: list[str]) -> list[str]:
    """Add to the swept keys any others that rows need in order to differ, such as those of a parent sweep."""

    def count(names: list[str]) -> int:
        return len({tuple(repr(row.get(name)) for name in names) for row in rows})

    keys, known = list(swept), count(swept)
    for name in others:
        if known < len(rows) and (more := count([*keys, name])) > known:
            keys.append(name)
            known = more
    return keys


def _result(rows: list[dict[str, Any]], metric: str | None) -> SeedMean | None:
    by_run = {}
    for row in rows:
        if row["state"] == State.DIVERGED:
            by_run[row["run_id"]] = math.nan
        elif row["state"] == State.DONE and metric and isinstance(row.get(metric), int | float):
            by_run[row["run_id"]] = row[metric]
    return mean_over_seeds(by_run.values()) if by_run else None


def _setback(rows: list[dict[str, Any]]) -> str | None:
    failed = [row["reason"] or "" for row in rows if row["state"] == State.FAILED]
    if failed:
        return "ran out of memory" if any(reason.startswith(OUT_OF_MEMORY) for reason in failed) else "failed"
    return "were stopped early" if any(row["state"] == State.PRUNED for row in rows) else None


def means(settings: SeedGroups) -> list[SettingMean]:
    """List the settings that have a mean."""
    return [
        SettingMean(places=each.places, mean=each.mean, deviation=each.result.deviation, seeds=each.result.seeds)
        for each in settings.all
        if each.result and each.mean is not None
    ]
