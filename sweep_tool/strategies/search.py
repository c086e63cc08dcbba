"""`search`: Optuna through ask and tell, on a study that is rebuilt from records each time."""

import math
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

from sweep_tool.language.values import rounded
from sweep_tool.store.records import State
from sweep_tool.sweepfile.strategy_schema import Dimension, Search

if TYPE_CHECKING:
    import optuna

_TAIL = 1e-4  # of a normal distribution, on each side, that is never drawn
_THINNING = 1.25  # a pruner sees about one report in each such factor of steps


@dataclass(frozen=True)
class Trial:
    values: dict[str, Any]
    state: State  # over all its seeds
    value: float | None = None
    curve: dict[int, float] = field(default_factory=dict)


@contextmanager
def _quietly() -> Iterator[Any]:
    import optuna

    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield optuna
    finally:
        optuna.logging.set_verbosity(level)


def _label(choice: Any) -> Any:
    """Optuna's choices are scalars."""
    return repr(choice) if isinstance(choice, list | dict) else choice


def _distribution(dimension: Dimension) -> Any:
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    if dimension.choice:
        return CategoricalDistribution(list(map(_label, dimension.choice)))
    if dimension.whole:
        return IntDistribution(dimension.whole[0], dimension.whole[1])
    if ends := dimension.log or dimension.linear:
        return FloatDistribution(ends[0], ends[1], log=bool(dimension.log))
    return FloatDistribution(_TAIL, 1 - _TAIL)  # a quantile of the normal


def _from_optuna(dimension: Dimension, drawn: Any) -> Any:
    if dimension.choice:
        return next(
            choice for choice in dimension.choice if _label(choice) == drawn and type(_label(choice)) is type(drawn)
        )
    if normal := dimension.normal or dimension.log_normal:
        drawn = NormalDist(*normal).inv_cdf(drawn)
        drawn = math.exp(drawn) if dimension.log_normal else drawn
    if dimension.step:
        return rounded(round(drawn / dimension.step) * dimension.step, 12)
    if dimension.linear:
        low, high = dimension.linear
        return min(high, max(low, round(drawn, 3 - math.floor(math.log10(high - low)))))
    return drawn if dimension.whole else rounded(drawn, 4)


def _to_optuna(dimension: Dimension, value: Any) -> Any:
    """Raises ValueError for a value outside today's space."""
    if dimension.choice:
        return _label(dimension.choice[dimension.choice.index(value)])
    if not isinstance(value, int | float):
        raise ValueError(value)
    if normal := dimension.normal or dimension.log_normal:
        return min(1 - _TAIL, max(_TAIL, NormalDist(*normal).cdf(math.log(value) if dimension.log_normal else value)))
    low, high = dimension.whole or dimension.log or dimension.linear or [0, 0]
    slack = max((dimension.step or 0) / 2, 1e-3 * abs(value))  # what rounding may have added
    if not low - slack <= value <= high + slack:
        raise ValueError(value)
    inside = min(high, max(low, value))
    return round(inside) if dimension.whole else float(inside)


def build_study(search: Search, goal: str, name: str, trials: Sequence[Trial], **options: Any) -> "optuna.Study":
    """A diverged trial counts as the worst possible, so that the sampler learns from it."""
    with _quietly() as optuna:
        states = optuna.trial.TrialState
        study = optuna.create_study(study_name=name, direction=f"{goal}imize", **options)
        for trial in trials:
            params = {}
            for key, dimension in search.space.items():
                try:
                    params[key] = _to_optuna(dimension, trial.values[key])
                except (ValueError, KeyError):
                    continue  # the trial still informs the other dimensions
            state, value = {
                State.DONE: (states.COMPLETE, trial.value),
                State.DIVERGED: (states.COMPLETE, math.inf if goal == "min" else -math.inf),
                State.PRUNED: (states.PRUNED, None),
                State.FAILED: (states.FAIL, None),
                State.CANCELLED: (states.FAIL, None),
            }.get(trial.state, (states.RUNNING, None))
            distributions = {key: _distribution(search.space[key]) for key in params}
            study.add_trial(
                optuna.trial.create_trial(
                    state=state,
                    value=value,
                    params=params,
                    distributions=distributions,
                    intermediate_values=trial.curve,
                )
            )
        return study


def proposals(search: Search, goal: str, name: str, trials: Sequence[Trial]) -> Iterator[dict[str, Any]]:
    """Values for the next trial, then others in case a `where` rule excludes those."""
    space = {key: _distribution(dimension) for key, dimension in search.space.items()}
    for attempt in range(200):
        seed = zlib.crc32(f"{search.seed} {name} {len(trials)} {attempt}".encode())
        with _quietly() as optuna:
            if search.sampler == "tpe" and attempt < 5:
                sampler = optuna.samplers.TPESampler(
                    seed=seed, constant_liar=True, n_startup_trials=min(10, search.trials // 2)
                )
                drawn = build_study(search, goal, name, trials, sampler=sampler).ask(space).params
            elif search.sampler == "qmc" and attempt == 0:
                # One sequence for the whole study. The sampler counts its own draws, so make the earlier ones again.
                sampler = optuna.samplers.QMCSampler(
                    scramble=True,
                    seed=zlib.crc32(f"{search.seed} {name}".encode()),
                    independent_sampler=optuna.samplers.RandomSampler(seed),
                )
                study = optuna.create_study(sampler=sampler)
                for _ in range(len(trials) + 2):
                    drawn = study.tell(study.ask(space), 0.0).params
            else:
                drawn = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed)).ask(space).params
        yield {key: _from_optuna(search.space[key], value) for key, value in drawn.items()}


def _pruner(optuna: Any, search: Search, first: int, last: int) -> Any:
    options = search.pruner
    assert options
    first = options.min_step or max(1, first, last // options.factor**3)
    if options.kind == "median":
        return optuna.pruners.MedianPruner(n_startup_trials=options.after_trials, n_warmup_steps=first)
    if options.kind == "halving":
        return optuna.pruners.SuccessiveHalvingPruner(first, options.factor)
    return optuna.pruners.HyperbandPruner(first, max(first, last), options.factor)


def should_prune(
    search: Search, goal: str, name: str, trials: Sequence[Trial], own: int, since: int, total: float | None
) -> bool:
    """Whether trial number `own` loses at one of its reports after step `since`. `total` is its last step, if known."""
    assert search.pruner
    steps = sorted(trials[own].curve)
    last = int(total or max((max(trial.curve, default=0) for trial in trials if trial.state == State.DONE), default=0))
    if not steps or steps[-1] <= since or 0 < last <= steps[-1] or (not last and search.pruner.kind == "hyperband"):
        return False
    with _quietly() as optuna:
        study = optuna.create_study(
            study_name=name, direction=f"{goal}imize", pruner=_pruner(optuna, search, steps[0], last)
        )
        asked = [study.ask() for _ in trials]
        # Pruners keep their rungs inside the study, so each trial is put through them again, this one last.
        for number in sorted(range(len(trials)), key=own.__eq__):
            curve, reached = trials[number].curve, -1.0
            for step in sorted(step for step in curve if step <= steps[-1]):
                if step >= reached * _THINNING or step == steps[-1]:
                    reached = step
                    asked[number].report(curve[step], step)
                    judged = number == own or search.pruner.kind != "median"
                    if judged and asked[number].should_prune() and number == own and step > since:
                        return True
            if trials[number].state == State.DONE and number != own:
                study.tell(asked[number], trials[number].value)
    return False
