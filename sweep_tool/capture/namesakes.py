"""Metrics that several files or folders report under one name, as `loss` in both train.csv and eval.csv."""

import os
import re
from collections import defaultdict
from typing import Any

from sweep_tool.capture.paths import natural_order
from sweep_tool.store.metrics import SOURCES

_MOST_STEPS = 2000  # of each series, to compare with others

Series = dict[Any, str]  # by step. The values are text, since NaN != NaN.


class Namesakes:
    """Each such series gets a name of its own, as in `eval/loss`. The plain name stays with the last file's.

    Files that only repeat or continue each other, such as those of two checkpoints, make one series.
    """

    def __init__(self) -> None:
        self._series: dict[str, dict[str, Series]] = defaultdict(dict)  # by metric and origin
        self._prefixes: dict[str, dict[str, str]] = {}  # likewise, for the metrics whose series differ
        self.is_outdated = False  # rows that it has returned should have had other names

    def told_apart(self, origin: str, row: dict[str, Any]) -> dict[str, Any]:
        found, step = {}, row.get("step")
        for name, value in row.items():
            if name != "step":
                self._note(name, origin, step, repr(value))
            prefixes = self._prefixes.get(name)
            if prefixes:
                found[f"{prefixes[origin]}/{name}"] = value
                found[name + SOURCES] = ", ".join(prefixes.values())
            if not prefixes or origin == list(prefixes)[-1]:
                found[name] = value
        return found

    def _note(self, name: str, origin: str, step: Any, value: str) -> None:
        origins = self._series[name]
        is_new = origin not in origins
        own = origins.setdefault(origin, {})
        if name in self._prefixes:
            differs = is_new
        else:
            others = ((other, series) for other, series in origins.items() if other != origin)
            differs = step not in own and any(_differs(origin, own, step, value, *other) for other in others)
        if len(own) < _MOST_STEPS:
            own.setdefault(step, value)
        if differs:
            self._prefixes[name] = _prefixes(list(origins))
            self.is_outdated = True


def _differs(origin: str, own: Series, step: Any, value: str, other: str, series: Series) -> bool:
    if step in series:
        return series[step] != value
    is_numbered_alike = re.sub(r"\d+", "", origin) == re.sub(r"\d+", "", other)
    return not is_numbered_alike and series.keys().isdisjoint(own)


def _prefixes(origins: list[str]) -> dict[str, str]:
    """Name each file or folder by the part of its path that differs."""
    origins = sorted(origins, key=natural_order)
    if len({os.path.basename(origin) for origin in origins}) == 1:
        paths = list(map(os.path.dirname, origins))
    else:
        paths = [re.sub(r"\.(csv|jsonl?)$", "", origin) for origin in origins]
    if len(set(paths)) < len(paths):
        paths = origins
    shared = os.path.commonpath(paths)
    if shared in paths:  # one folder holds the others
        shared = os.path.dirname(shared)
    return {origin: os.path.relpath(path, shared) for origin, path in zip(origins, paths, strict=True)}
