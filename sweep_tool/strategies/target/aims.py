"""`target.at`: the big runs to predict, from what the user wrote to what the law reads."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from sweep_tool.errors import Origin, Problems, SweepError, suggest
from sweep_tool.language.values import COUNT_KEYS, is_number, parse_counts
from sweep_tool.laws.choosing.aim import Aim
from sweep_tool.planning.plan import Plan
from sweep_tool.planning.points import Point
from sweep_tool.strategies.target.candidates import Candidates
from sweep_tool.sweepfile.axes import Cell, Reader, parse_key
from sweep_tool.sweepfile.sweep import COMMAND_LINE
from sweep_tool.sweepfile.tree import Source

_ROLES = {"n_params": "N", "tokens": "D", "flops": "C"}
_SEED = ("seed",)
_MAX_COMPLETIONS = 100  # ways to set the axes that an entry leaves out


@dataclass(frozen=True)
class Goal:
    name: str  # for people
    aim: Aim
    to_confirm: Point | None = None  # with any free keys at their first values


def read_goals(plan: Plan, candidates: Candidates) -> list[Goal]:
    """Return a goal for each entry of `at`, and for each precision or recipe if the entry names none."""
    assert plan.sweep.spec.target
    goals = []
    for index, values in enumerate(plan.sweep.spec.target.at):
        entry = _Entry(plan, candidates, values, Source(plan.sweep.file, ("target", "at", index)))
        if plan.sweep.spec.target.confirm:
            goals += entry.planned(to_confirm=True)
        else:
            goals += entry.as_written() or entry.planned(to_confirm=False)
    return goals


class _Entry:
    def __init__(self, plan: Plan, candidates: Candidates, values: dict[str, Any], source: Source) -> None:
        self.plan, self.candidates, self.pool, self.source = plan, candidates, candidates.pool, source
        self.written = values
        self.name = " ".join(f"{key}={value}" for key, value in values.items())
        self.values = {key: parse_counts(value) if key in COUNT_KEYS else value for key, value in values.items()}
        known = {*_ROLES, *plan.varied, *(name for point in plan.points[:1] for name in point.params)}
        for key, value in self.values.items():
            if key not in known and not any(name.startswith(f"{key}.") for name in known):
                raise self._origin(key).error(f"is no parameter of this sweep{suggest(key, known)}")
            if key in _ROLES and not (is_number(value) and 0 < value < float("inf")):
                raise self._origin(key).error("must be one number above 0, as in 7B or 1e23")

    def _origin(self, key: str) -> Origin:
        return (self.source / key).origin

    def as_written(self) -> list[Goal]:
        """Return the goals if the entry itself has all that the law reads, and else none."""
        roles = _ROLES | {column: role for role, column in self.pool.columns.items()}
        inputs = {roles.get(key, key): value for key, value in self.values.items()}
        if "C" not in inputs and self._lacks_size_or_tokens(inputs):
            return []
        columns = [name.strip() for name in self.pool.columns.get("group", "").split(",")]
        try:
            aims = self.pool.aims(inputs, [self.values.get(column) for column in columns])
        except SweepError as error:
            raise self.source.origin.error(str(error)) from None
        return [Goal(self._name_with_group(aim, len(aims)), aim) for aim in aims]

    def _lacks_size_or_tokens(self, inputs: dict[str, Any]) -> bool:
        needed = {"N", "D"} if "C" in self.pool.law.inputs else set(self.pool.law.inputs) - {"group"}
        return not needed <= inputs.keys()

    def _name_with_group(self, aim: Aim, count: int) -> str:
        return self.name if count == 1 else f"{self.name} {self.pool.columns['group']}={aim.group}"

    def planned(self, *, to_confirm: bool) -> list[Goal]:
        """Plan the entry as a point of the sweep, to learn its size and tokens."""
        completions = self._completions()
        open_axes = ", ".join(self._open_axes(completions))
        if to_confirm:
            self._check_trainable(open_axes)
        unclear = self.source.origin.error(
            f"does not say how large the run is; give n_params and tokens, or flops, or also set {open_axes}"
        )
        if len(completions) > _MAX_COMPLETIONS:
            raise unclear
        reader = Reader(self.plan.sweep.conf, set(), Problems())
        own = tuple(reader.setting(key, value, self.source / key, COMMAND_LINE) for key, value in self.written.items())
        points = [self.plan.planner.probe(rest + own) for rest in completions]
        aims = self.pool.aims_at(pd.DataFrame([point.params for point in points]))
        if len({aim.group for aim in aims}) < len(aims):
            raise unclear
        return [Goal(self._name_with_group(aim, len(aims)), aim, points[0] if to_confirm else None) for aim in aims]

    def _completions(self) -> list[Cell]:
        """List the ways in which candidates set the axes that the entry leaves out. The first seed stands for all."""
        named = set(map(parse_key, self.values))
        found: dict[str, Cell] = {}
        for candidate in self.candidates.all:
            for cell in candidate.cells:
                rest = tuple(setting for setting in cell if setting.key not in named)
                found.setdefault(repr([(each.key, each.value) for each in rest if each.key != _SEED]), rest)
        return list(found.values())

    @staticmethod
    def _open_axes(completions: list[Cell]) -> list[str]:
        by_name = [{each.name: repr(each.value) for each in cell if each.key != _SEED} for cell in completions]
        names = dict.fromkeys(name for values in by_name for name in values)
        return [name for name in names if len({values.get(name) for values in by_name}) > 1]

    def _check_trainable(self, open_axes: str) -> None:
        if open_axes:
            raise self.source.origin.error(f"confirm trains this run, so it must also set {open_axes}")
        derived = {setting.key for setting in self.plan.sweep.fixed if setting.section == "derive"}
        for key in self.values:
            if parse_key(key) in derived:
                raise self._origin(key).error(
                    "is derived, so setting it would mislabel the run that confirm trains; set what it follows from"
                )
