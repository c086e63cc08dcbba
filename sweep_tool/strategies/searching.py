"""`search` over the store: each point's recorded trials, and the next ones."""

import itertools
import json
import statistics
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweep_tool.executors.executor import short_hash
from sweep_tool.planning.free_keys import first_value, free_settings
from sweep_tool.planning.points import Point
from sweep_tool.store.files import create_once, encode, names_in, tail
from sweep_tool.store.metrics import curve
from sweep_tool.store.records import State
from sweep_tool.strategies import search as optimiser
from sweep_tool.strategies.expansion import UNDER_WAY, Expansion, Member, Strategy
from sweep_tool.sweepfile.axes import Cell
from sweep_tool.sweepfile.strategy_schema import Search

if TYPE_CHECKING:
    import optuna


def _read(path: Path) -> dict[str, Any] | None:
    with suppress(ValueError):
        if isinstance(values := json.loads(tail(path, 1 << 20)), dict):
            return values
    return None


@dataclass
class Study:
    name: str
    cells: list[Cell]  # one for each seed
    trials: list[tuple[dict[str, Any], list[Point]]]  # no points if its record is damaged, or a rule now excludes it


class Searching(Strategy):
    @property
    def search(self) -> Search:
        assert self.plan.sweep.spec.search
        return self.plan.sweep.spec.search

    @property
    def goal(self) -> str:
        return self.plan.sweep.spec.metric.goal if self.plan.sweep.spec.metric else "min"

    def studies(self) -> Iterator[Study]:
        """A study is named by its point's run at values that are recorded once, so that widening keeps the name."""
        path = self.folder / "studies" / f"{short_hash(sorted(self.search.space))}.json"
        reference = {key: first_value(dimension) for key, dimension in self.search.space.items()}
        if self.record and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            create_once(path, encode(reference))
        settings = free_settings(self.plan.sweep, _read(path) or reference)
        for cells in self.replicates():
            study = Study(self.plan.planner.identity(cells[0] + settings), cells, [])
            if self.includes(study.name):
                self._load(study)
                yield study

    def _path(self, study: Study, number: int) -> Path:
        return self.folder / "studies" / study.name / f"trial-{number}.json"

    def _load(self, study: Study) -> None:
        present = set(names_in(self._path(study, 0).parent))
        while (path := self._path(study, len(study.trials))).name in present:
            values = _read(path)
            study.trials.append((values or {}, self._points(study, values) if values is not None else []))

    def _points(self, study: Study, values: dict[str, Any]) -> list[Point]:
        settings = free_settings(self.plan.sweep, values)
        return list(filter(None, (self.plan.planner.point(cell + settings) for cell in study.cells)))

    def _curve(self, points: list[Point]) -> dict[int, float]:
        """The mean over the seeds, at the steps that all have reached."""
        curves = []
        for point in points:
            rows = curve(self.store.attempt(point.run.id, self.read(point.run.id).attempts))
            reports = [
                (step, values[name])
                for step, values in rows
                if isinstance(values.get(name := point.run.metric or ""), int | float)
            ]
            counted = bool(self.search.pruner and self.search.pruner.counts == "reports") or any(
                step is None for step, _ in reports
            )
            curves.append(
                {count if counted else max(0, int(step or 0)): value for count, (step, value) in enumerate(reports, 1)}
            )
        return {
            step: statistics.fmean(each[step] for each in curves)
            for step in curves[0]
            if all(step in each for each in curves)
        }

    def history(self, study: Study, curves: tuple[State, ...] = (State.PRUNED,)) -> list[optimiser.Trial]:
        """With the curves of the trials in these states."""
        trials = []
        for values, points in study.trials:
            state, value = self.outcome(points) if points else (State.FAILED, None)
            trials.append(
                optimiser.Trial(values, state, value, self._curve(points) if points and state in curves else {})
            )
        return trials

    def expand(self, preview: bool = False) -> Expansion:
        """With `preview`, the trials that would be proposed next are included, unrecorded."""
        expansion = Expansion()
        for study in self.studies():
            recorded = self._propose(study, expansion) if self.record or preview else len(study.trials)
            values = [self.outcome(points)[1] if points else None for _, points in study.trials]
            done = {number: value for number, value in enumerate(values) if value is not None}
            best = (max if self.goal == "max" else min)(done, key=done.__getitem__, default=None)
            for number, (drawn, points) in enumerate(study.trials):
                marks = {"trial": number, "best": number == best}
                expansion.members += [
                    Member(point.params | marks, point.run, study.name, number < recorded) for point in points
                ]
                if not drawn and self.search.space:
                    expansion.notes.append(f"{self._path(study, number)} is damaged")
        return expansion

    def _propose(self, study: Study, expansion: Expansion) -> int:
        """Fill the free slots. Returns how many of the study's trials are recorded."""
        recorded = len(study.trials)
        while len(study.trials) < self.search.trials:
            history = self.history(study)
            if sum(trial.state in UNDER_WAY for trial in history) >= self.search.parallel:
                break
            drawn = optimiser.proposals(self.search, self.goal, study.name, history)
            trial = next(((values, points) for values in drawn if (points := self._points(study, values))), None)
            if trial is None:
                expansion.notes.append("the `where` rules excluded 200 proposals in a row, so a search has stopped")
                break
            if self.record:  # whoever creates the file has proposed this trial, so `trials` is never overshot
                self._path(study, 0).parent.mkdir(parents=True, exist_ok=True)
                create_once(self._path(study, len(study.trials)), encode(trial[0]))
                self._load(study)
                recorded = len(study.trials)
            else:
                study.trials.append(trial)
        return recorded

    def prunable(self, judged: dict[str, int]) -> list[str]:
        """The running runs that should stop. `judged` has each with the step judged so far, and is updated."""
        losers = []
        for study in self.studies():
            own = {
                number: points
                for number, (_, points) in enumerate(study.trials)
                if judged.keys() & {p.run.id for p in points}
            }
            history = self.history(study, tuple(State)) if own else []
            for number, points in own.items():
                ids = [point.run.id for point in points if point.run.id in judged]
                by_steps = self.search.pruner and self.search.pruner.counts == "steps"
                total = points[0].run.trainer.steps if by_steps else None
                if history[number].state == State.PRUNED or optimiser.should_prune(
                    self.search, self.goal, study.name, history, number, judged[ids[0]], total
                ):
                    losers += ids
                judged.update(dict.fromkeys(ids, max(history[number].curve, default=-1)))
        return losers

    def optuna_studies(self) -> "list[optuna.Study]":
        studies = []
        for study in self.studies():
            built = optimiser.build_study(self.search, self.goal, study.name, self.history(study, tuple(State)))
            for point in itertools.islice((point for _, points in study.trials for point in points), 1):
                built.set_user_attr("point", self.describe(point))
            studies.append(built)
        return studies
