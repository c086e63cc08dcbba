"""Which strategies a sweep file uses, which keys they choose, and whether they go together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sweep_tool.errors import Problems
from sweep_tool.language.values import Key
from sweep_tool.laws.catalogue import AUTO, takes_variables
from sweep_tool.roles import goal_of
from sweep_tool.sweepfile.axes import Setting, parse_key
from sweep_tool.sweepfile.schema.sections import FitSection, SweepFile
from sweep_tool.sweepfile.yaml_file import Location, YamlFile

STRATEGY_SECTIONS = ("tune", "search", "target", "branch")  # each wraps those before it


@dataclass(frozen=True)
class FreeKey:
    """A parameter whose value a strategy chooses."""

    name: str  # as written, with any + that marks a new key
    section: str
    location: Location  # in the sweep file


def sections_in(spec: SweepFile) -> list[str]:
    """Return the strategies that a sweep uses, innermost first."""
    return [section for section in STRATEGY_SECTIONS if getattr(spec, section)]


def free_keys(spec: SweepFile) -> list[FreeKey]:
    """Return the keys that strategies choose, in the order in which they are chosen."""
    space = spec.search.space if spec.search else {}
    searched = [FreeKey(name, "search", ("search", "space", name)) for name in space]
    tuned = [FreeKey(name, "tune", ("tune", name)) for name in spec.tune]
    return searched + tuned


def free_in_file(file: YamlFile) -> list[str]:
    """Return the names of the free keys as the file has them, before the command line replaces any."""
    tuned = file.data.get("tune") or {}
    searched = (file.data.get("search") or {}).get("space") or {}
    return [*tuned, *searched]


def without_keys(spec: SweepFile, replaced: set[Key]) -> SweepFile:
    """Stop tuning or searching the keys that the command line sets."""
    tune = {name: axis for name, axis in spec.tune.items() if parse_key(name) not in replaced}
    search = None
    if spec.search:
        space = {name: each for name, each in spec.search.space.items() if parse_key(name) not in replaced}
        if space:
            search = spec.search.model_copy(update={"space": space})
    return spec.model_copy(update={"tune": tune, "search": search})


def check_strategies(spec: SweepFile, file: YamlFile, settings: Sequence[Setting], problems: Problems) -> None:
    """Report strategies that cannot work as written. `settings` is everything else that the sweep sets."""
    used = sections_in(spec)
    for location, message in (*_clashes(spec), *_faults_of_target(spec), *_faults_of_stop(spec)):
        problems.add(file.origin(*location).error(message))
    if _compares_runs(spec) and not spec.metric:
        problems.add(file.origin(used[0]).error("needs a metric to compare runs by, as in metric: val_loss"))
    for key in free_keys(spec):
        for setting in settings:
            if setting.key == parse_key(key.name) and setting.section != "params":  # params may hold a first guess
                message = f"is also set by {setting.section} (line {setting.source.origin.line}); keep one"
                problems.add(file.origin(*key.location).error(message))
                break


def with_goal(spec: SweepFile) -> SweepFile:
    """Give the metric the goal that its role implies, unless the file states one."""
    metric = spec.metric
    if metric and "goal" not in metric.model_fields_set and (goal := goal_of(metric.name, spec.roles)):
        return spec.model_copy(update={"metric": metric.model_copy(update={"goal": goal})})
    return spec


def ranks_runs(spec: SweepFile) -> bool:
    """Say whether what is trained depends on which results are the better ones."""
    return _compares_runs(spec) or bool(spec.stop.behind or (spec.search and spec.metric))


def with_default_law(spec: SweepFile) -> SweepFile:
    """A `mixture` axis is the mixture of the law. Under `target`, a metric that is a score is fitted as one."""
    fit = spec.fit or FitSection()
    if spec.mixture and not fit.mixture and takes_variables(fit.law):
        fit = fit.model_copy(update={"mixture": spec.mixture.of})
    if spec.target and not fit.law:
        fit = fit.model_copy(update={"law": AUTO})
    if spec.target and spec.metric and spec.metric.goal == "max" and not (fit.loss or fit.score):
        fit = fit.model_copy(update={"score": spec.metric.name})
    return spec if fit == (spec.fit or FitSection()) else spec.model_copy(update={"fit": fit})


def _clashes(spec: SweepFile) -> Iterator[tuple[Location, str]]:
    """Yield what cannot be combined with `search`. The other strategies go together in every way."""
    if not spec.search:
        return
    searched = set(map(parse_key, spec.search.space))
    for name, axis in spec.tune.items():
        if parse_key(name) in searched:
            yield ("tune", name), "is also searched; keep it under one of tune and search"
        elif axis.predict:
            yield ("tune", name, "predict"), "cannot work inside search, where no two walks are alike; remove it"
    if spec.search.pruner and spec.tune:
        yield ("search", "pruner"), "cannot be combined with tune, which needs each rate's final loss; remove one"
    if spec.search.pruner and spec.branch:
        yield ("search", "pruner"), "cannot be combined with branch, since a trial's curve begins at its cooldown"
    if spec.target and spec.target.confirm:
        yield ("target", "confirm"), "cannot be combined with search, which predicts no values for the target; use tune"


def _faults_of_target(spec: SweepFile) -> Iterator[tuple[Location, str]]:
    if not spec.target:
        return
    if not spec.target.within and not spec.budget:
        yield ("target",), "needs to know when to stop; add a budget, as in budget: {flops: 1e21}, or within: 2%"


def _faults_of_stop(spec: SweepFile) -> Iterator[tuple[Location, str]]:
    if spec.stop.behind and not (spec.metric and spec.metric.goal == "min"):
        yield ("stop", "behind"), "compares forecasts of a loss, so needs one as the metric, as in metric: val_loss"


def _compares_runs(spec: SweepFile) -> bool:
    if spec.tune or spec.target:
        return True
    return bool(spec.search and (spec.search.sampler == "tpe" or spec.search.pruner))
