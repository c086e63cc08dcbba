"""What each parameter does to the metric. Values are compared only where all were run, so gaps favour none."""

import math
import statistics
from collections import defaultdict
from typing import Any, TypedDict

import pandas as pd

from sweep_tool.laws.answers.comparison.paired import paired
from sweep_tool.report.content.settings import Setting, Settings, find_column

MAX_VALUES = 24  # a parameter with more, as in a random search, is not compared
_SCALES = ("n_params", "model.n_params", "tokens", "steps")

Cells = dict[str, dict[str, Setting]]  # by the compared key's value, and then by the rest of the setting


class Difference(TypedDict):
    value: Any
    difference: float  # its mean minus the best value's
    low: float | None
    high: float | None
    loses: int  # the matched settings at which the best value beats it


class Match(TypedDict):
    best: Any
    settings: int
    others: list[Difference]
    left_out: list[Any]  # the values that share no setting with the rest
    seed_deviation: float | None  # the typical one, among these settings


class Gap(TypedDict):
    """The settings of one value that no comparison can use."""

    value: Any
    diverged: int
    unfinished: int


class Effect(TypedDict):
    name: str
    is_recipe: bool  # it is neither a scale, where more is expected to be better, nor tuned
    together_with: list[str]  # the keys that always change with it
    matched: Match | None  # at equal values of every other key
    tuned: list[str]
    at_best: Match | None  # each value at its own best of the keys in `tuned`
    gaps: list[Gap]  # empty if every value has as many


def effects(settings: Settings) -> list[Effect]:
    if all(setting.mean is None for setting in settings.all):
        return []
    found = []
    for name in settings.keys:
        if 1 < len({setting.labels[name] for setting in settings.all}) <= MAX_VALUES:
            found.append(_effect(settings, name))
    return found


def _effect(settings: Settings, name: str) -> Effect:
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
    return Effect(
        name=name,
        is_recipe=name not in settings.tuned and not _is_scale(settings, name, cells),
        together_with=[key for key in tied if len({setting.labels[key] for setting in settings.all}) > 1],
        matched=_match(cells, name, settings.sign),
        tuned=tuned,
        at_best=at_best,
        gaps=_gaps(cells, name),
    )


def _gaps(cells: Cells, name: str) -> list[Gap]:
    gaps = []
    for by_place in cells.values():
        own = list(by_place.values())
        unfinished = sum(setting.result is None for setting in own)
        diverged = sum(setting.mean is None for setting in own) - unfinished
        gaps.append(Gap(value=own[0].values.get(name), diverged=diverged, unfinished=unfinished))
    return gaps if len({(gap["diverged"], gap["unfinished"]) for gap in gaps}) > 1 else []


def _place(setting: Setting, keys: list[str]) -> str:
    return repr([setting.labels[key] for key in keys])


def _follows(settings: Settings, key: str, leader: str) -> bool:
    """Say whether a key has only one value for each of the leader's, as under `zip`."""
    pairs = {(setting.labels[leader], setting.labels[key]) for setting in settings.all}
    return len(pairs) == len({leading for leading, _ in pairs})


def _is_scale(settings: Settings, name: str, cells: Cells) -> bool:
    if find_column("N", [name]) or find_column("D", [name]):
        return True
    scales: dict[str, set[str]] = defaultdict(set)
    for by_place in cells.values():
        for place, setting in by_place.items():
            scales[place].add(repr([setting.values.get(column) for column in _SCALES]))
    return any(len(found) > 1 for found in scales.values())


def _best_cells(settings: Settings, name: str, held: list[str], tuned: list[str]) -> Cells:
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
    """Compare values at the settings that all share. Until there is one, leave out the value that has the fewest."""
    finished = {
        label: {place for place, setting in by_place.items() if setting.mean is not None}
        for label, by_place in cells.items()
    }
    kept = sorted(finished, key=lambda label: -len(finished[label]))
    while len(kept) > 1 and not set.intersection(*(finished[label] for label in kept)):
        kept.pop()
    if len(kept) < 2:
        return None
    shared = sorted(set.intersection(*(finished[label] for label in kept)))
    means = pd.DataFrame({label: [cells[label][place].mean for place in shared] for label in cells if label in kept})
    best = str((sign * means).mean().idxmin())
    rows = means.melt(var_name="group", value_name="loss", ignore_index=False).reset_index(names="setting")
    value_of = {label: setting.values.get(name) for label in cells for setting in cells[label].values()}
    return Match(
        best=value_of[best],
        settings=len(shared),
        others=[
            Difference(
                value=value_of[pair["recipe"]],
                difference=pair["difference"],
                low=pair["low"],
                high=pair["high"],
                loses=int((sign * means[pair["recipe"]] > sign * means[best]).sum()),
            )
            for pair in paired(rows, ["setting"], best)
        ],
        left_out=[value for label, value in value_of.items() if label not in kept],
        seed_deviation=_seed_deviation([cells[label][place] for label in kept for place in shared]),
    )


def _seed_deviation(settings: list[Setting]) -> float | None:
    variances = [each.result.deviation**2 for each in settings if each.result and each.result.seeds > 1]
    return math.sqrt(statistics.fmean(variances)) if variances else None
