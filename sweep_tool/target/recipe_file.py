"""`sweep fit -o big.yaml`: a sweep file that trains the recipe of a sweep's law."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from sweep_tool.choose.registry import make_plan
from sweep_tool.errors import Origin, SweepError
from sweep_tool.laws.answers import wording
from sweep_tool.laws.answers.loss import FittedLaw
from sweep_tool.laws.model.timing import Setup
from sweep_tool.laws.options import Options
from sweep_tool.laws.result import Fit, restore
from sweep_tool.laws.speed import GPUS
from sweep_tool.laws.table.compute import ARGUMENT_OF_ROLE
from sweep_tool.laws.table.numbers import parse_one
from sweep_tool.planning.plan import Plan
from sweep_tool.roles import COUNTS, Role
from sweep_tool.spec.axes import SECTIONS, parse_key
from sweep_tool.spec.overrides import option_changes, parse_override
from sweep_tool.spec.project import find_root
from sweep_tool.spec.schema.executor import Resources
from sweep_tool.spec.sweep import Sweep
from sweep_tool.spec.tree import LeafSource
from sweep_tool.store.files import short_hash
from sweep_tool.target.candidates import Candidates
from sweep_tool.target.goals import WrittenGoal, read_goals
from sweep_tool.target.rounding import Settled, settle
from sweep_tool.target.rules import broken_rules
from sweep_tool.text import write_whole

_USUAL_NODE = 8  # GPUs
_START_UP = 5  # minutes
# The sections that say how one run is trained. The others say which small runs there are.
_KEPT = ("format", *SECTIONS, "params", "derive", "labels", "roles", "conf", "metric", "wandb", "notify")


def write_recipe_file(path: Path, plan: Plan, fit: Fit, options: Options, question: Mapping[str, Any]) -> list[str]:
    """Write the recipe for a question, or for the sweep's target if that is empty. Return warnings about it."""
    sweep, fitted = plan.sweep, restore(fit)
    if sweep.parent or sweep.is_from_wandb:
        raise SweepError(f"{path}: a recipe cannot be written for a sweep with `from`, or for a W&B file")
    if not isinstance(fitted, FittedLaw):
        raise SweepError(f"{path}: the law {fit.law} predicts no loss, so has no recipe; use --law auto")
    if find_root(path.absolute().parent) != sweep.root:
        raise SweepError(f"{path}: it must lie in the project {sweep.root}, since its paths start there")
    if path.exists() and not _is_as_written(path):
        raise SweepError(f"{path} exists, and sweep did not write it as it stands; choose another name with -o")
    entry = _entry(Candidates(plan, options), question)
    if faults := list(entry.faults()):
        raise SweepError(*faults)
    goal = min(entry.goals, key=lambda goal: goal.options(fitted)[0].run["loss"])  # of its precisions or arms
    settled = settle(entry, goal, fitted)
    values = entry.own_settings(entry.settable) | settled.values
    values |= _other_axes(entry, settled, values, fit)
    settled.warnings.extend(_check_rules(entry, values))
    expect = os.path.relpath(sweep.path, path.absolute().parent)
    time = {name: each.item() for name, each in fitted.times(settled.row, goal.limits.setup).items()}
    resources = _resources(entry.point(values).run.resources, goal.limits.setup, time)
    text = _comment(sweep, settled, fitted, time) + _as_yaml(sweep, resources | values, expect)

    def write(draft: Path) -> None:
        draft.write_text(text + _seal(text), encoding="utf-8")
        make_plan(draft)  # so that a file which cannot be launched is never left

    write_whole(path, write)
    return settled.warnings


def _check_rules(entry: WrittenGoal, values: dict[str, Any]) -> Iterator[str]:
    """Refuse a recipe that breaks a rule. One that it breaks only by being large must be about the small runs."""
    plan = entry.plan
    of_scale = {*plan.roles.names(*COUNTS, Role.WIDTH, Role.DEPTH)}
    for text, names in broken_rules(plan, entry.point(values).cell):
        if of_scale.isdisjoint(names) and not set(entry.open_axes + list(entry.written)).intersection(names) - set(
            entry.pool.variable_names
        ):
            raise plan.sweep.file.origin("where").error(
                f"the recipe would break the rule '{text}'; fix other values with --given, or loosen the rule"
            )
        yield f"a run of this size breaks the rule '{text}', which is taken to be about the small runs"


def _seal(text: str) -> str:
    return f"# sweep fit may replace this file until you edit it: {short_hash(text)}\n"


def _is_as_written(path: Path) -> bool:
    with suppress(OSError, UnicodeError, ValueError):
        *lines, last = path.read_text(encoding="utf-8").splitlines(keepends=True)
        return last == _seal("".join(lines))
    return False


def _entry(candidates: Candidates, question: Mapping[str, Any]) -> WrittenGoal:
    if question:
        return WrittenGoal(candidates, dict(question), LeafSource(Origin("command line")))
    if not candidates.sweep.spec.target:
        raise SweepError("the sweep has no target, so say which run to write, as with --flops 1e23")
    entry, *others = read_goals(candidates)
    if others:
        raise SweepError("the sweep has several targets; say which run to write, with --flops or --given")
    return entry


def _other_axes(entry: WrittenGoal, settled: Settled, values: Mapping[str, Any], fit: Fit) -> dict[str, Any]:
    """Give a value to each axis that the law does not read: the first seed, and a tuned rate or batch size."""
    run = settled.goal.given
    first = entry.candidates.points[0].params
    arms = entry.pool.law.arms
    found = entry.candidates.values_of_group(run[arms.key]) if arms else {}
    tuned: dict[str | None, Any] = {}
    if {"N", "D"} <= run.keys() and restore(fit).estimate.details.get("tuning"):
        sizes = {ARGUMENT_OF_ROLE[role]: run[role] for role in ("N", "D")}
        (answer,) = fit.allocate(**sizes, **found).to_dict("records")
        tuned = {fit.columns.get("lr"): answer.get("lr"), fit.columns.get("batch"): answer.get("batch_size")}
    for name in entry.plan.varied:
        if name in values or name in found:
            continue
        if tuned.get(name):
            found[name] = round(tuned[name]) if isinstance(first[name], int) else _two_digits_at_most(tuned[name])
        elif name in first and (name not in entry.unchosen_axes or parse_key(name) in entry.plan.sweep.labels):
            found[name] = first[name]
        else:
            raise SweepError(f"the law does not choose {name}; name it under fit.variables, or give it with --given")
    return {name: value for name, value in found.items() if name not in values}


def _resources(small: Resources, setup: Setup, time: dict[str, Any]) -> dict[str, Any]:
    """Ask for the GPUs that the question names, and for enough time at the slow end of its range."""
    found: dict[str, Any] = {}
    gpus = small.nodes * (small.gpus or 1)
    if GPUS in setup:
        gpus = int(parse_one(setup[GPUS], GPUS))
        per_node = (
            math.gcd(gpus, int(small.gpus or 1) if small.nodes > 1 else _USUAL_NODE) if gpus > _USUAL_NODE else gpus
        )
        found |= {"resources.nodes": gpus // per_node, "resources.gpus": per_node}
    if hours := time.get("hours_high") or time.get("gpu_hours_high", 0) / gpus:
        minutes = math.ceil(60 * hours + _START_UP)
        found["resources.time"] = f"{minutes}m" if minutes < 180 else f"{math.ceil(minutes / 60)}h"
    return found


def _two_digits_at_most(value: float) -> float:
    """Round down, since a rate may be the highest that is safe."""
    unit = 10 ** (math.floor(math.log10(value)) - 1)
    return float(f"{math.floor(value / unit) * unit:.2g}")


def _comment(sweep: Sweep, settled: Settled, fitted: FittedLaw, time: dict[str, Any]) -> str:
    bounds = fitted.intervals.with_bounds(settled.row)
    loss, low, high = (bounds[name].item() for name in ("loss", "low", "high"))
    lines = [
        f"The recipe of {sweep.name} for {settled.goal.name}, rounded to values that a trainer can take.",
        f"Its loss is predicted to be {loss:.4g} (95%: {low:.4g} to {high:.4g}).",
        *wording.of_recipe(time),
        *wording.of_recipe(settled.before_rounding),
        *settled.warnings,
    ]
    return "".join(f"# {' '.join(line.splitlines())}\n" for line in lines)


def _as_yaml(sweep: Sweep, values: Mapping[str, Any], expect: str) -> str:
    data = {name: value for name, value in sweep.file.data.items() if name in _KEPT and value is not None}
    changes = {
        parse_key(change.name): change
        for change in (parse_override(text, sweep.conf.options) for text in sweep.overrides)
    }
    options = option_changes(sweep.file, changes)
    if sweep.spec.metric and any(key[0] == "metric" for key in options):
        data["metric"] = sweep.spec.metric.model_dump(exclude_defaults=True)
    given = {key: change for key, change in changes.items() if key not in options}
    new = {change.name: change.values[0] for change in given.values() if len(change.values) == 1}
    marks = {setting.name: setting.added for axis in sweep.axes for cell in axis for setting in cell}
    new |= {f"+{name}" if marks.get(name) else name: value for name, value in values.items()}
    replaced = {*given, *map(parse_key, new)}
    for section in ("params", "derive"):
        data[section] = {
            name: value for name, value in data.get(section, {}).items() if parse_key(name) not in replaced
        }
    for name in set(SECTIONS) & set(new):
        if not (isinstance(data.get(name), dict) and data[name].get("kind") == new[name]):
            data[name] = new[name]
        del new[name]
    for name in [name for name in new if name.startswith("resources.") and isinstance(data.get("resources", {}), dict)]:
        data["resources"] = data.get("resources", {}) | {name.removeprefix("resources."): new.pop(name)}
    data["params"] |= new
    data["expect"] = expect
    if not sweep.spec.stop.nan:
        data["stop"] = {"nan": False}
    return yaml.safe_dump(
        {name: value for name, value in data.items() if value != {}}, sort_keys=False, allow_unicode=True
    )
