"""What each parameter does to the metric. Each pair of values is compared wherever both finished."""

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, TypedDict

import pandas as pd

from sweep_tool.laws.answers.comparison import paired
from sweep_tool.laws.options import split_names
from sweep_tool.laws.table.seeds import SeedMean, mean_over_seeds
from sweep_tool.roles import SCALES, Role
from sweep_tool.run.attempt.outcome import OUT_OF_MEMORY
from sweep_tool.show.content.runs import RunTable
from sweep_tool.status.columns import Table
from sweep_tool.status.view import View
from sweep_tool.store.records import State

# A sweep's settings: its runs gathered by everything but the seed.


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
    compared: list[str]  # the keys that `fit.compare` names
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
        compared=split_names(view.sweep.spec.fit.options().compare) if view.sweep.spec.fit else [],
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
        if row["held"]:
            continue
        if row["state"] == State.DIVERGED:
            by_run[row["run_id"]] = math.nan
        elif row["state"] == State.DONE and metric and isinstance(row.get(metric), int | float):
            by_run[row["run_id"]] = row[metric]
    return mean_over_seeds(by_run.values()) if by_run else None


def _setback(rows: list[dict[str, Any]]) -> str | None:
    failed = [row["reason"] or "" for row in rows if row["state"] == State.FAILED]
    if failed:
        return "ran out of memory" if any(reason.startswith(OUT_OF_MEMORY) for reason in failed) else "failed"
    if any(row["held"] for row in rows):
        return "held"
    return "stopped early" if any(row["state"] == State.PRUNED for row in rows) else None


def means(settings: SeedGroups) -> list[SettingMean]:
    """List the settings that have a mean."""
    return [
        SettingMean(places=each.places, mean=each.mean, deviation=each.result.deviation, seeds=each.result.seeds)
        for each in settings.all
        if each.result and each.mean is not None
    ]


# The main part.

MAX_VALUES = 24  # a parameter with more, as in a random search, is not compared
_MAX_REVERSALS = 3

Cells = dict[str, dict[str, SeedGroup]]  # by the compared key's value, and then by the rest of the setting


class Reversal(TypedDict):
    """A value of another key at which the loser wins every time."""

    name: str
    value: Any
    settings: int


class Difference(TypedDict):
    value: Any
    settings: int  # at which both it and the best value finished
    difference: float  # its mean minus the best value's
    low: float | None
    high: float | None
    loses: int  # of those settings
    reversals: list[Reversal]


class Match(TypedDict):
    best: Any
    others: list[Difference]
    left_out: list[Any]  # the values that share no setting with the best
    seed_deviation: float | None  # the typical one, among these settings


class Gap(TypedDict):
    """Settings of one value that no comparison can use, for one reason."""

    value: Any
    count: int
    reason: str  # as in "3 diverged"
    where: dict[str, Any]  # what they all have, where the value's other settings differ


class ParameterEffect(TypedDict):
    name: str
    is_arms: bool  # `fit.compare` names it. Without that, it is neither a scale, where more is better, nor tuned.
    together_with: list[str]  # the keys that always change with it
    matched: Match | None  # at equal values of every other key
    tuned: list[str]
    at_best: Match | None  # each value at its own best of the keys in `tuned`
    gaps: list[Gap]  # empty if every value has as many


def effects(settings: SeedGroups) -> list[ParameterEffect]:
    if all(setting.mean is None for setting in settings.all):
        return []
    found = []
    for name in settings.keys:
        if 1 < len({setting.labels[name] for setting in settings.all}) <= MAX_VALUES:
            found.append(_effect(settings, name))
    return found


def _effect(settings: SeedGroups, name: str) -> ParameterEffect:
    others = [key for key in settings.keys if key != name]
    tied = [key for key in others if _follows(settings, key, name)]
    held = [key for key in others if key not in tied]
    tuned = [] if name in settings.tuned else [key for key in held if key in settings.tuned]
    cells: Cells = defaultdict(dict)
    for setting in settings.all:
        cells[setting.labels[name]][_place(setting, held)] = setting
    at_best = None
    if tuned:
        at_best = _match(_best_cells(settings, name, held, tuned), name, settings.sign)
    may_be_arms = name not in settings.tuned and not _is_scale(settings, name, cells)
    return ParameterEffect(
        name=name,
        is_arms=name in settings.compared if settings.compared else may_be_arms,
        together_with=[key for key in tied if len({setting.labels[key] for setting in settings.all}) > 1],
        matched=_match(cells, name, settings.sign),
        tuned=tuned,
        at_best=at_best,
        gaps=_gaps(cells, name),
    )


def _gaps(cells: Cells, name: str) -> list[Gap]:
    gaps, tallies = [], set()
    for by_place in cells.values():
        by_reason: dict[str, list[SeedGroup]] = defaultdict(list)
        for setting in by_place.values():
            if setting.mean is None:
                by_reason["diverged" if setting.result else setting.setback or "unfinished"].append(setting)
        tallies.add(frozenset((reason, len(own)) for reason, own in by_reason.items()))
        for reason, own in by_reason.items():
            keys = [key for key in _shared_keys(own) if key not in _shared_keys(list(by_place.values()))]
            where = {key: own[0].values.get(key) for key in keys}
            gaps.append(Gap(value=own[0].values.get(name), count=len(own), reason=reason, where=where))
    return gaps if len(tallies) > 1 else []


def _shared_keys(settings: list[SeedGroup]) -> list[str]:
    return [key for key, label in settings[0].labels.items() if all(each.labels[key] == label for each in settings)]


def _place(setting: SeedGroup, keys: list[str]) -> str:
    return repr([setting.labels[key] for key in keys])


def _follows(settings: SeedGroups, key: str, leader: str) -> bool:
    """Say whether a key has only one value for each of the leader's, as under `zip`."""
    pairs = {(setting.labels[leader], setting.labels[key]) for setting in settings.all}
    return len(pairs) == len({leading for leading, _ in pairs})


def _is_scale(settings: SeedGroups, name: str, cells: Cells) -> bool:
    if name in settings.scales:
        return True
    scales: dict[str, set[str]] = defaultdict(set)
    for by_place in cells.values():
        for place, setting in by_place.items():
            scales[place].add(repr([setting.values.get(column) for column in settings.scales]))
    return any(len(found) > 1 for found in scales.values())


def _best_cells(settings: SeedGroups, name: str, held: list[str], tuned: list[str]) -> Cells:
    """Keep each value's best try at each point. A try that one value still awaits counts for none of them."""
    awaited = {_place(setting, held) for setting in settings.all if setting.result is None}
    point_keys = [key for key in held if key not in tuned]
    has_marks = all(isinstance(setting.values.get("best"), bool) for setting in settings.all)  # from a strategy
    cells: Cells = defaultdict(dict)
    for setting in settings.all:
        by_point, point = cells[setting.labels[name]], _place(setting, point_keys)
        counts = setting.values["best"] if has_marks else _place(setting, held) not in awaited
        if setting.mean is None or not counts:
            continue
        rival = by_point[point].mean if point in by_point else None
        if rival is None or settings.sign * setting.mean < settings.sign * rival:
            by_point[point] = setting
    return cells


def _match(cells: Cells, name: str, sign: int) -> Match | None:
    """The best value is the one that beats the most others, each at the settings where both finished."""
    means = pd.DataFrame({label: {place: each.mean for place, each in own.items()} for label, own in cells.items()})
    scores = sign * means.astype(float)
    leads = {label: scores.sub(scores[label], axis=0).mean().drop(label).dropna() for label in cells}
    compared = [label for label, lead in leads.items() if len(lead)]
    if not compared:
        return None
    best = max(compared, key=lambda label: ((leads[label] > 0).sum() - (leads[label] < 0).sum(), leads[label].sum()))
    rows = means.astype(float).melt(var_name="arm", value_name="loss", ignore_index=False)
    value_of = {label: setting.values.get(name) for label in cells for setting in cells[label].values()}
    others = []
    for pair in paired(rows.reset_index(names="setting"), ["setting"], best):
        margins = (scores[pair["recipe"]] - scores[best]).dropna()
        others.append(
            Difference(
                value=value_of[pair["recipe"]],
                settings=pair["pairs"],
                difference=pair["difference"],
                low=pair["low"],
                high=pair["high"],
                loses=int((margins > 0).sum()),
                reversals=_reversals([(cells[best][str(place)], margin) for place, margin in margins.items()]),
            )
        )
    return Match(
        best=value_of[best],
        others=others,
        left_out=[value for label, value in value_of.items() if label != best and label not in leads[best]],
        seed_deviation=_seed_deviation([each for own in cells.values() for each in own.values() if each.mean]),
    )


def _reversals(margins: list[tuple[SeedGroup, float]]) -> list[Reversal]:
    """`margins` has each matched setting, with how far the best value is ahead there."""
    slices: dict[tuple[str, str], list[tuple[SeedGroup, float]]] = defaultdict(list)
    for setting, margin in margins:
        for key, label in setting.labels.items():
            slices[key, label].append((setting, margin))
    return [
        Reversal(name=key, value=own[0][0].values.get(key), settings=len(own))
        for (key, _), own in slices.items()
        if 1 < len(own) < len(margins) and all(margin < 0 for _, margin in own)
    ][:_MAX_REVERSALS]


def _seed_deviation(settings: list[SeedGroup]) -> float | None:
    variances = [each.result.deviation**2 for each in settings if each.result and each.result.seeds > 1]
    return math.sqrt(statistics.fmean(variances)) if variances else None
