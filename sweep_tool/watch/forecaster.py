"""Forecasts of a sweep's running runs from its finished ones. This picks the runs and curves to learn from."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from sweep_tool.roles import TRAINING_LOSSES, Role, Roles
from sweep_tool.roles.hints import is_last_rate, names_a_schedule
from sweep_tool.spec.language.values import is_number
from sweep_tool.store.metrics import history
from sweep_tool.store.runs import Attempt
from sweep_tool.watch import curves
from sweep_tool.watch.curves import CurveShape, FinalLoss, FinishedCurve, Place, Trace

Curve = list[tuple[float, float]]  # steps and values

_MOST_EXAMPLES = 30
_ENOUGH_REPORTS = 3  # of the metric, for it to be followed in place of the training loss
_OTHER_CATEGORY = math.sqrt(0.5)  # so that two categories lie 1 apart


@dataclass(frozen=True, kw_only=True)
class Subject:
    """A run, as far as a forecast is concerned."""

    id: str
    params: dict[str, Any]
    roles: Roles
    steps: float | None  # at which it ends
    read: Callable[[Sequence[str]], dict[str, Curve]]  # gives the curves of these metrics
    final: float | None = None  # its metric, if it is done

    @cached_property
    def size(self) -> tuple[float | None, float | None]:
        """Its parameters, and its tokens or else its steps."""
        return self.roles.amount(Role.SIZE, self.params), self.roles.amount(Role.TOKENS, self.params) or self.steps

    @cached_property
    def schedule(self) -> dict[str, Any]:
        """The settings of its rate's decay. A count of steps becomes a share of the run."""
        found = {
            name: value
            for name, value in self.params.items()
            if self.roles.of(name) is Role.SCHEDULE or names_a_schedule(value)
        }
        for name, value in found.items():
            if is_number(value) and value > 1 and self.steps:
                found[name] = round(value / self.steps, 2)
            elif is_number(value) and is_last_rate(name):  # the last rate, which usually follows the highest
                found[name] = value > 0
        return found


def read_curves(last: Attempt, names: Sequence[str]) -> dict[str, Curve]:
    found: dict[str, dict[float, float]] = {name: {} for name in names}
    for _, _, step, values in history(last):
        for name in names:
            if step is not None and isinstance(values.get(name), int | float):
                found[name][step] = values[name]
    return {name: sorted(by_step.items()) for name, by_step in found.items()}


@dataclass(frozen=True, kw_only=True)
class CurveForecast:
    final: FinalLoss
    share: float  # of the run, from which it was made
    signal: str  # the metric whose curve it follows
    shape: Callable[[], CurveShape | None]  # of the whole run
    may_be_in_a_spike: bool


class NoForecast(Exception):
    """Its message says why, for the user."""


class Forecaster:
    """`varied` are the keys that the sweep sets, apart from seeds. Keep one for long: it remembers finished curves."""

    def __init__(self, metric: str, varied: Sequence[str]) -> None:
        self.metric = metric
        self.signals = list(dict.fromkeys([metric, *TRAINING_LOSSES]))
        self.varied = list(dict.fromkeys(varied))
        self._finished: dict[str, dict[str, Trace]] = {}

    def forecast(self, run: Subject, done: Sequence[Subject]) -> CurveForecast:
        """Raise NoForecast if there is too little to go by."""
        if not run.steps:
            raise NoForecast("its length is unknown; set the trainer's steps")
        usable = [each for each in done if each.steps and each.final and each.final > 0]
        if not usable:
            raise NoForecast("no run has finished yet")
        alike = [each for each in usable if each.schedule == run.schedule]
        if not alike:
            raise NoForecast("no finished run has its schedule")
        for name in self._of_unknown_meaning(run, alike):
            alike = [each for each in alike if each.params.get(name) == run.params.get(name)]
            if not alike:
                raise NoForecast(f"no finished run has its {name}; if that is a hyperparameter, give it that role")
        own_place, *places = self._places([run, *alike])
        nearest = sorted(zip(places, alike, strict=True), key=lambda pair: _distance(pair[0], own_place))
        traces = self._traces(run)
        if all(not len(trace.shares) or trace.shares[-1] < curves.EARLIEST for trace in traces.values()):
            raise NoForecast("it is too early")
        for signal in sorted(self.signals, key=lambda name: traces[name].counts.sum() < _ENOUGH_REPORTS):
            examples = _on_track([self._example(place, each, signal) for place, each in nearest[:_MOST_EXAMPLES]])
            if final := curves.forecast(own_place, traces[signal], examples):
                share = float(traces[signal].shares[-1])
                shape = partial(curves.expected_shape, own_place, examples, np.linspace(0.02, 1, 50), share)
                in_a_spike = any(trace.may_be_in_a_spike() for trace in traces.values())
                return CurveForecast(final=final, share=share, signal=signal, shape=shape, may_be_in_a_spike=in_a_spike)
        raise NoForecast("no finished run that stayed on track has a curve at this stage")

    def _of_unknown_meaning(self, run: Subject, others: list[Subject]) -> list[str]:
        """List the swept keys that may set the schedule, for all that is known of them."""
        runs = [run, *others]
        sizes = [values for values in zip(*(each.size for each in runs), strict=True) if None not in values]
        unknown = (name for name in self.varied if run.roles.of(name) in (Role.CATEGORY, Role.NUMBER))
        return [
            name
            for name in unknown
            if not any(_name_each_other([each.params.get(name) for each in runs], size) for size in sizes)
        ]

    def _example(self, place: Place, run: Subject, signal: str) -> FinishedCurve:
        if run.id not in self._finished:
            self._finished[run.id] = self._traces(run)
        assert run.final
        return FinishedCurve(place, self._finished[run.id][signal], run.final)

    def _traces(self, run: Subject) -> dict[str, Trace]:
        found = {}
        for name, curve in run.read(self.signals).items():
            steps, values = np.reshape(curve, (-1, 2)).T
            found[name] = curves.trace_of(steps / run.steps, values)
        return found

    def _places(self, runs: list[Subject]) -> list[Place]:
        sizes = [values for values in zip(*(run.size for run in runs), strict=True) if None not in values]
        settings: list[list[float]] = []
        for name in self.varied:
            values = [run.params.get(name) for run in runs]
            if not any(_name_each_other(values, each) for each in sizes):
                settings += _coordinates(values)
        by_run = (np.reshape(columns, (-1, len(runs))).T for columns in (np.log(np.array(sizes, float)), settings))
        return [Place(*pair) for pair in zip(*by_run, strict=True)]


def _on_track(examples: list[FinishedCurve]) -> list[FinishedCurve]:
    """If several runs all rise, that is how their schedule goes."""
    return [each for each in examples if not each.trace.has_gone_wrong()] or (examples if examples[2:] else [])


def _name_each_other(values: Sequence[Any], sizes: Sequence[float]) -> bool:
    """Say whether a key is only another way to give a size, as `model` is."""
    labels = list(map(repr, values))
    return len(set(zip(labels, sizes, strict=True))) == len(set(labels)) == len(set(sizes))


def _coordinates(values: list[Any]) -> list[list[float]]:
    """Return columns that place each of a key's values."""
    labels = list(map(repr, values))
    if len(set(labels)) == 1:
        return []
    if not all(map(is_number, values)):
        return [[_OTHER_CATEGORY * (each == label) for each in labels] for label in dict.fromkeys(labels)]
    if min(values) > 0:
        return [list(map(math.log, values))]
    return [[2 * value / (max(values) - min(values)) for value in values]]


def _distance(first: Place, second: Place) -> float:
    return float(((first.sizes - second.sizes) ** 2).sum() + 4 * ((first.settings - second.settings) ** 2).sum())
