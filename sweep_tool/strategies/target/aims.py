"""`target.at`: the big runs to predict, from what the user wrote to what the law reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pandas as pd

from sweep_tool.errors import Origin, Problems, SweepError, suggest
from sweep_tool.language.values import COUNT_KEYS, is_number, parse_counts
from sweep_tool.laws.choosing.aim import Aim
from sweep_tool.laws.table import columns
from sweep_tool.laws.table.compute import ARGUMENT_OF_ROLE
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
            if isinstance(value, list | dict) and key in plan.varied:
                raise self._origin(key).error("takes one value; to predict several runs, list them under at")

        self._check_width()

    def _check_width(self) -> None:
        """Refuse a bit width that the law would ignore. It would pass off the candidates' loss as that width's."""
        key = columns.find("bits", list(self.values))
        if key is None or key in self._names_read or key in self.pool.columns.get("group", "").split(","):
            return
        if {point.params.get(key) for point in self.candidates.points} != {self.values[key]}:
            raise self._origin(key).error(
                f"the law would ignore it; give the grid several values of {key}, and fit a law that reads them"
            )

    @property
    def _names_read(self) -> list[str]:
        return [name for each in self.pool.law.other_inputs for name in each.keys if each is not self.pool.law.group]

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except SweepError as error:
            raise self.source.origin.error(str(error)) from None

    def _origin(self, key: str) -> Origin:
        return (self.source / key).origin

    def as_written(self) -> list[Goal]:
        """Return the goals if the entry itself has all that the law reads, and else none."""
        names = {column: ARGUMENT_OF_ROLE.get(role, column) for role, column in self.pool.columns.items()}
        given = {names.get(key, key): value for key, value in self.values.items()}
        grouping = [name.strip() for name in self.pool.columns.get("group", "").split(",")]
        is_all_read = self.values.keys() <= {*_ROLES, *names, *grouping, *self._names_read}
        if self._lacks_an_input(given) and not ("flops" in given and is_all_read):
            return []
        with self._blamed():
            aims = self.pool.aims(given, [self.values.get(column) for column in grouping])
        return self._goals(aims)

    def _lacks_an_input(self, given: dict[str, Any]) -> bool:
        """Say whether the entry leaves out what the law cannot choose. It can choose any of its variables."""
        law = self.pool.law
        needed = [ARGUMENT_OF_ROLE[role] for role in ("ND" if "C" in law.sizes else law.sizes)]
        return not {*needed, *([] if law.has_named_variables else self._names_read)} <= given.keys()

    def _goals(self, aims: list[Aim], to_confirm: Point | None = None) -> list[Goal]:
        goals = []
        for aim in aims:
            with self._blamed():
                self.pool.check_placeable(aim)
            name = self.name if len(aims) == 1 else f"{self.name} {self.pool.columns['group']}={aim.group}"
            goals.append(Goal(name, aim, to_confirm))
        return goals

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
        with self._blamed():
            aims = self.pool.aims_at(pd.DataFrame([point.params for point in points]))
        if len({aim.group for aim in aims}) < len(aims):
            raise unclear
        return self._goals(aims, points[0] if to_confirm else None)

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
