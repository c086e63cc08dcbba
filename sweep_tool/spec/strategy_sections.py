"""Which strategies a sweep file uses, which keys they choose, and whether they go together."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from sweep_tool.errors import Problems, suggest
from sweep_tool.laws.catalogue import AUTO, takes_variables
from sweep_tool.roles import SEED_KEY, Role
from sweep_tool.roles.hints import goal_of
from sweep_tool.spec.axes import Setting, parse_key
from sweep_tool.spec.language.values import Key
from sweep_tool.spec.project import find_root
from sweep_tool.spec.schema.sections import FitSection, From, SweepFile
from sweep_tool.spec.yaml_file import Location, YamlFile

# The main part.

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


# The section `from`: finding the file of a sweep's parent, and checking that the two can form a chain.

PARENT = "parent"  # the name under which a child finds its parent's values
MAX_CHAIN = 20  # files


def parent_file(section: From, file: YamlFile, chain: list[Path], root: Path) -> Path:
    """Return the file that `from` names. `chain` has the files that led here, and ends with the one that names it."""
    origin = file.origin("from", "sweep")
    if os.path.isabs(section.sweep):
        raise origin.error("must be relative to this file, so that queued runs find it in their copy of the project")
    path = chain[-1].parent / section.sweep
    if not os.path.isfile(path):
        neighbours = [other.name for other in chain[-1].parent.glob("*.y*ml") if other.name != chain[-1].name]
        raise origin.error(f"there is no file {path}{suggest(section.sweep, neighbours) or '; name a sweep file'}")
    resolved = [each.resolve() for each in chain]
    if path.resolve() in resolved:
        circle = [*chain[resolved.index(path.resolve()) :], path]
        raise origin.error(f"a cycle: {' -> '.join(each.name for each in circle)}; the first sweep can have no from")
    if len(chain) >= MAX_CHAIN:
        raise origin.error(f"makes a chain of more than the limit of {MAX_CHAIN} files")
    if find_root(path.absolute().parent) != root:
        raise origin.error(
            f"{path} is not in this project ({root}); put both files under one folder that has conf/ or .git"
        )
    return path


def seed_keys(spec: SweepFile) -> set[Key]:
    return {(SEED_KEY,), *(parse_key(name) for name, role in spec.roles.items() if role is Role.SEED)}


def repeats_parent(spec: SweepFile, parent: SweepFile, texts: list[str], overridden: set[Key]) -> bool:
    """Say whether a child trains its parent's settings again: with its trainer, other seeds, and not its checkpoint.

    `texts` are the child's file and overrides. `overridden` are the keys that the latter set.
    """
    written = {
        parse_key(name) for each in (spec.params, spec.grid, spec.zip, *spec.cases) for name in each if name[:1] != "+"
    }
    has_seeds = not seed_keys(spec).isdisjoint(written | overridden)
    reads_folder = any(f"{PARENT}.dir" in re.sub(r"(^|\s)#.*", "", text) for text in texts)
    return has_seeds and spec.trainer in (None, parent.trainer) and not reads_folder


def check_child(spec: SweepFile, file: YamlFile, settings: list[Setting], problems: Problems) -> None:
    """Report what a file with `from` cannot have. `settings` is all that it sets."""
    for setting in settings:
        if setting.key[0] == PARENT:
            message = "is reserved for ${parent.dir} and the like in a file with from; choose another name"
            problems.add(setting.source.origin.error(message))
            break
    if spec.target:
        message = "cannot be combined with from, since a run's real cost lies in its parent; move it to the parent"
        problems.add(file.origin("target").error(message))
