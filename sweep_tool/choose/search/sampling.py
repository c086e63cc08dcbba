"""Optuna's samplers and pruners, asked through a study that is rebuilt from plain records each time."""

import itertools
import math
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import accumulate
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

from sweep_tool.spec.language.values import rounded
from sweep_tool.spec.schema.sections import Dimension, Pruner, Search
from sweep_tool.store.records import State

if TYPE_CHECKING:
    import optuna

# One dimension of a search space, and its translation to and from Optuna's distributions.

_TAIL = 1e-4  # of a normal distribution, on each side, that is never drawn
_MAX_COMBINATIONS = 10_000  # as many as a study may have trials


def some_value(dimension: Dimension) -> Any:
    """Return a value in a dimension without drawing one. It names studies, so it must not change."""
    if dimension.choice:
        return dimension.choice[0]
    if normal := dimension.normal or dimension.log_normal:
        mean, _ = normal
        return rounded(math.exp(mean) if dimension.log_normal else mean, 4)
    _, high = _ends(dimension)
    return rounded(high, 12) if isinstance(high, float) else high


def combinations(space: dict[str, Dimension]) -> list[dict[str, Any]]:
    """List every combination of a space's values, or none if it is continuous or has too many."""
    values: list[Sequence[Any]] = []
    for dimension in space.values():
        if dimension.choice:
            values.append(dimension.choice)
        elif dimension.whole and not dimension.step and dimension.whole[1] - dimension.whole[0] < _MAX_COMBINATIONS:
            values.append(range(dimension.whole[0], dimension.whole[1] + 1))
        else:
            return []
    if math.prod(map(len, values)) > _MAX_COMBINATIONS:
        return []
    return [dict(zip(space, each, strict=True)) for each in itertools.product(*values)]


def _ends(dimension: Dimension) -> tuple[Any, Any]:
    ends = dimension.whole or dimension.log or dimension.linear
    assert ends
    low, high = ends
    return low, high


def _label(choice: Any) -> Any:
    """Return a scalar that stands for a choice, since Optuna takes no lists or mappings."""
    return repr(choice) if isinstance(choice, list | dict) else choice


def distribution(dimension: Dimension) -> Any:
    """Return Optuna's distribution for a dimension. Optuna has no normal, so it draws that one's quantile."""
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    if dimension.choice:
        return CategoricalDistribution(list(map(_label, dimension.choice)))
    if dimension.normal or dimension.log_normal:
        return FloatDistribution(_TAIL, 1 - _TAIL)
    if dimension.whole:
        return IntDistribution(*_ends(dimension))
    return FloatDistribution(*_ends(dimension), log=bool(dimension.log))


def from_optuna(dimension: Dimension, drawn: Any) -> Any:
    """Turn what Optuna drew into a parameter's value, rounded so that people can read and retype it."""
    if dimension.choice:
        labels = ((_label(choice), choice) for choice in dimension.choice)
        return next(choice for label, choice in labels if label == drawn and type(label) is type(drawn))
    if dimension.normal:
        drawn = NormalDist(*dimension.normal).inv_cdf(drawn)
    elif dimension.log_normal:
        drawn = math.exp(NormalDist(*dimension.log_normal).inv_cdf(drawn))
    if dimension.step:
        return rounded(round(drawn / dimension.step) * dimension.step, 12)
    if dimension.linear:
        low, high = dimension.linear
        decimals = 3 - math.floor(math.log10(high - low))
        return min(high, max(low, round(drawn, decimals)))
    return drawn if dimension.whole else rounded(drawn, 4)


def to_optuna(dimension: Dimension, value: Any) -> Any:
    """Turn a recorded value into what Optuna would have drawn. Raise ValueError if it is outside today's space."""
    if dimension.choice:
        return _label(dimension.choice[dimension.choice.index(value)])
    if not isinstance(value, int | float):
        raise ValueError(value)
    if normal := dimension.normal or dimension.log_normal:
        quantile = NormalDist(*normal).cdf(math.log(value) if dimension.log_normal else value)
        return min(1 - _TAIL, max(_TAIL, quantile))
    low, high = _ends(dimension)
    slack = max((dimension.step or 0) / 2, 1e-3 * abs(value))  # what rounding may have added
    if not low - slack <= value <= high + slack:
        raise ValueError(value)
    inside = min(high, max(low, value))
    return round(inside) if dimension.whole else float(inside)


# The main part.

MAX_PROPOSALS = 200  # for one trial, in case `where` rules exclude the first ones
_TPE_PROPOSALS = 5  # the later ones are random, as TPE would keep proposing the same region
_THINNING = 1.25  # a pruner sees about one report in each such factor of steps


@dataclass(frozen=True)
class Trial:
    values: dict[str, Any]
    state: State  # over all its seeds
    value: float | None = None
    curve: dict[int, float] = field(default_factory=dict)
    length: float | None = None  # its last step, if the curve is by step and that is known


@contextmanager
def _quiet_optuna() -> Iterator[Any]:
    """Import Optuna, and silence its log and warnings within the block."""
    import optuna

    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield optuna
    finally:
        optuna.logging.set_verbosity(level)


def build_study(search: Search, goal: str, name: str, trials: Sequence[Trial], sampler: Any = None) -> "optuna.Study":
    with _quiet_optuna() as optuna:
        study = optuna.create_study(study_name=name, direction=f"{goal}imize", sampler=sampler)
        for trial in trials:
            params = {}
            for key, dimension in search.space.items():
                with suppress(ValueError, KeyError):  # a value outside today's space; the others still inform
                    params[key] = to_optuna(dimension, trial.values[key])
            state, value = _optuna_result(optuna.trial.TrialState, trial, goal)
            study.add_trial(
                optuna.trial.create_trial(
                    state=state,
                    value=value,
                    params=params,
                    distributions={key: distribution(search.space[key]) for key in params},
                    intermediate_values=trial.curve,
                )
            )
        return study


def _optuna_result(states: Any, trial: Trial, goal: str) -> tuple[Any, float | None]:
    if trial.state == State.DONE:
        return states.COMPLETE, trial.value
    if trial.state == State.DIVERGED:  # the worst possible value, so that the sampler learns from it
        return states.COMPLETE, math.inf if goal == "min" else -math.inf
    if trial.state == State.PRUNED:
        return states.PRUNED, None
    if trial.state in (State.FAILED, State.CANCELLED):
        return states.FAIL, None
    return states.RUNNING, None


def proposals(search: Search, goal: str, name: str, trials: Sequence[Trial]) -> Iterator[dict[str, Any]]:
    """Yield values for the next trial, and then others in case a `where` rule excludes those."""
    space = {key: distribution(dimension) for key, dimension in search.space.items()}
    for attempt in range(MAX_PROPOSALS):
        seed = zlib.crc32(f"{search.seed} {name} {len(trials)} {attempt}".encode())
        with _quiet_optuna() as optuna:
            if search.sampler == "tpe" and attempt < _TPE_PROPOSALS:
                random_at_first = min(10, search.trials // 2)
                sampler = optuna.samplers.TPESampler(seed=seed, constant_liar=True, n_startup_trials=random_at_first)
                drawn = build_study(search, goal, name, trials, sampler).ask(space).params
            elif search.sampler == "qmc" and attempt == 0:
                # One sequence for the whole study. The sampler counts its own draws, so make the earlier ones again.
                sampler = optuna.samplers.QMCSampler(
                    scramble=True,
                    seed=zlib.crc32(f"{search.seed} {name}".encode()),
                    independent_sampler=optuna.samplers.RandomSampler(seed),
                )
                study = optuna.create_study(sampler=sampler)
                for _ in range(len(trials) + 2):  # its very first draw is not of the sequence
                    drawn = study.tell(study.ask(space), 0.0).params
            else:
                drawn = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed)).ask(space).params
        yield {key: from_optuna(search.space[key], value) for key, value in drawn.items()}


def _pruner(optuna: Any, options: Pruner, first_report: int, last_step: int) -> Any:
    first = options.min_step or max(1, first_report, last_step // options.factor**3)
    if options.kind == "median":
        return optuna.pruners.MedianPruner(n_startup_trials=options.after_trials, n_warmup_steps=first)
    if options.kind == "halving":
        return optuna.pruners.SuccessiveHalvingPruner(first, options.factor)
    return optuna.pruners.HyperbandPruner(first, max(first, last_step), options.factor)


def _thinned(curve: dict[int, float], until: int) -> Iterator[int]:
    """Yield steps of a curve that are about evenly spaced in the logarithm, and always the step `until`."""
    previous = -1.0
    for step in sorted(step for step in curve if step <= until):
        if step >= previous * _THINNING or step == until:
            previous = step
            yield step


def _comparable(trial: Trial, own: Trial, goal: str) -> dict[int, float]:
    """Return a trial's best value so far, at the same shares of its run as `own` has reported.

    The best so far keeps a spike from deciding. A trial with another batch size has other steps for the same tokens.
    """
    steps = sorted(trial.curve)
    values, pick = [trial.curve[step] for step in steps], min if goal == "min" else max
    best = list(accumulate(values, pick))
    if not (steps and own.length and trial.length) or own.length == trial.length:
        return dict(zip(steps, best, strict=True))
    import numpy as np

    scaled = np.array(steps) * own.length / trial.length
    return {step: float(np.interp(step, scaled, best)) for step in own.curve if scaled[0] <= step <= scaled[-1]}


def should_prune(search: Search, goal: str, name: str, trials: Sequence[Trial], own: int, since: int) -> bool:
    """Say whether trial number `own` loses at a report after step `since`."""
    total = trials[own].length
    curves = [_comparable(trial, trials[own], goal) for trial in trials]
    scaled = (curve for curve, trial in zip(curves, trials, strict=True) if curve and trial.length != total)
    first = max(map(min, scaled), default=0)  # a shorter trial's first report comes at a later share
    curves = [{step: value for step, value in curve.items() if step >= first} for curve in curves]
    trials = [replace(trial, curve=curve) for trial, curve in zip(trials, curves, strict=True)]
    options = search.pruner
    assert options
    steps = sorted(trials[own].curve)
    if not steps or steps[-1] <= since:
        return False
    latest = steps[-1]
    done_at = [max(trial.curve, default=0) for trial in trials if trial.state == State.DONE]
    if not total and options.counts == "steps" and done_at and max(done_at) > 1.5 * min(done_at):
        return False  # trials differ in length, and nothing says how long this one is
    last_step = int(total or max(done_at, default=0))
    if 0 < last_step <= latest:  # it has all but finished
        return False
    if not last_step and options.kind == "hyperband":  # its brackets cannot be laid out yet
        return False
    with _quiet_optuna() as optuna:
        pruner = _pruner(optuna, options, steps[0], last_step)
        study = optuna.create_study(study_name=name, direction=f"{goal}imize", pruner=pruner)
        asked = [study.ask() for _ in trials]
        # Pruners keep their rungs inside the study, so the other trials are put through them again first.
        for number, trial in enumerate(trials):
            if number == own:
                continue
            for step in _thinned(trial.curve, latest):
                asked[number].report(trial.curve[step], step)
                if options.kind != "median":
                    asked[number].should_prune()  # asking is what enters it at a rung
            if trial.state == State.DONE:
                study.tell(asked[number], trial.value)
        for step in _thinned(trials[own].curve, latest):
            asked[own].report(trials[own].curve[step], step)
            if asked[own].should_prune() and step > since:
                return True
    return False
