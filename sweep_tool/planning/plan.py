"""A whole sweep expanded into points, with the checks that need all of them."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from sweep_tool.errors import Origin, Problems, SweepError, closest
from sweep_tool.language.values import COUNT_KEYS, Key
from sweep_tool.planning.points import FirstValue, Planner, Point
from sweep_tool.sweepfile.axes import SECTIONS, Cell, Setting, product
from sweep_tool.sweepfile.strategy_sections import free_in_file
from sweep_tool.sweepfile.sweep import COMMAND_LINE, Sweep
from sweep_tool.sweepfile.tree import overlaps

MAX_FAULT_SECONDS = 0.5  # of CPU time in points that fail; more of them are unlikely to show a new problem
_LABELS = {*COUNT_KEYS, "steps"}  # read by the laws and the displays, even where no trainer receives them


@dataclass(frozen=True)
class Plan:
    sweep: Sweep
    planner: Planner
    points: list[Point]  # where keys are free, each has them at their first values
    excluded: Counter[str]  # points, by the rule that they broke
    varied: list[str]  # the keys that the axes set
    warnings: list[str]


def expand_sweep(
    sweep: Sweep, problems: Problems, first_value: FirstValue, locations: dict[str, str] | None = None
) -> Plan:
    """`problems` has those found while loading it, to be reported together with the rest."""
    unreadable = bool(problems.found)
    planner = Planner(sweep, first_value, locations)
    points: list[Point] = []
    wasted = 0.0
    with problems.collect():
        for cell in product(sweep.axes, Origin(sweep.file.name)):
            began = time.process_time()
            try:
                if point := (planner.first_trial if sweep.free else planner.point)(cell):
                    points.append(point)
            except SweepError as error:
                # A key that could not be read has been reported; that it now has no value is no news.
                problems.add(SweepError(*(p for p in error.problems if not (unreadable and "has no value" in p))))
                wasted += time.process_time() - began
                if wasted > MAX_FAULT_SECONDS:
                    break
    warnings = _check_unread(sweep, planner, points[0].cell, problems) if points and not unreadable else []
    if points and not problems.found:
        points = _check_shared(sweep, planner, points, problems)
    problems.check()
    if not points:
        rules = ", ".join(f"'{rule}' excludes {count}" for rule, count in planner.excluded.items())
        raise sweep.file.origin("where").error(f"no point is left: {rules}; loosen a rule")
    varied = list(dict.fromkeys(setting.name for axis in sweep.axes for cell in axis for setting in cell))
    varied += [key.name.lstrip("+") for key in sweep.free]
    if sweep.spec.budget and sweep.spec.budget.flops and any(point.run.flops is None for point in points):
        raise sweep.file.origin("budget", "flops").error("needs each run's cost; set n_params and tokens, or flops")
    return Plan(sweep, planner, points, planner.excluded.copy(), varied, warnings)


def _hint(setting: Setting, known: set[str]) -> str:
    match = closest(setting.name, known)
    return f"; did you mean '{match}'?" if match else ""


def _check_unread(sweep: Sweep, planner: Planner, first: Cell, problems: Problems) -> list[str]:
    """Keys that nothing reads are most often misspelt."""
    varied = [*(setting for axis in sweep.axes for cell in axis for setting in cell), *first]
    read = {".".join(key) for key in planner.reads}
    written = planner.from_conf | {
        name.lstrip("+").partition(".")[0]
        for section in (sweep.spec.params, sweep.spec.grid, sweep.spec.zip, sweep.spec.derive, *sweep.spec.cases)
        for name in (*section, *(section.get("grid") or () if section in sweep.spec.cases else ()))
    }
    written |= {name.lstrip("+").partition(".")[0] for name in free_in_file(sweep.file)}
    warnings = []
    for setting in {setting.key: setting for setting in (*sweep.fixed, *reversed(varied))}.values():
        if setting.key[0] in SECTIONS or setting.group or any(overlaps(setting.key, key) for key in planner.reads):
            continue
        origin = setting.source.origin
        unused = not planner.passes_all and setting.key[-1] not in _LABELS
        if setting.section == COMMAND_LINE and not setting.added and setting.key[0] not in written:
            hint = _hint(setting, read | written - set(SECTIONS)) or ";"
            if setting.key[0] in ("params", "grid", "zip", "derive") and setting.key[1:]:
                hint = f"; did you mean '{'.'.join(setting.key[1:])}', without its section?"
            problems.add(origin.error(f"the sweep has no '{setting.name}'{hint} +{setting.name}=... adds a new key"))
        elif unused and setting in varied and (setting.section != "zip" or _hint(setting, read)):
            problems.add(_changes_nothing(setting, read))
        elif unused and setting.section not in ("derive", "zip"):
            warnings.append(f"{origin}: reaches no argument of the trainer{_hint(setting, read)}")
    return warnings


def _changes_nothing(setting: Setting, read: set[str]) -> SweepError:
    origin = setting.source.origin
    hint = _hint(setting, read) or "; pass it in the trainer's args, or remove it"
    return origin._replace(key=origin.key.removesuffix("[0]")).error(f"is swept but changes no run{hint}")


def _check_shared(sweep: Sweep, planner: Planner, points: list[Point], problems: Problems) -> list[Point]:
    """Where points share runs: drop those that repeat another, and refuse a key that makes no difference anywhere."""
    if len({point.run.id for point in points}) == len(points):
        return points
    points = list({(point.run.id, repr(sorted(point.params.items()))): point for point in points}.values())
    first: dict[Key, Setting] = {}
    for axis in sweep.axes:
        for cell in axis:
            for setting in cell:
                first.setdefault(("zip",) if setting.section == "zip" else setting.key, setting)
    for setting in first.values():
        together = {other.key for other in points[0].cell if other.section == "zip"} if setting.section == "zip" else ()
        if _makes_no_difference({setting.key, *together}, points):
            problems.add(_changes_nothing(setting, {".".join(key) for key in planner.reads} - {setting.name}))
    return points


def _makes_no_difference(keys: set[Key], points: list[Point]) -> bool:
    """Whether some points differ in these keys alone, and all that do share their run."""
    groups: dict[Any, list[str]] = defaultdict(list)
    for point in points:
        ids = groups[frozenset((other.key, repr(other.value)) for other in point.cell if other.key not in keys)]
        ids.append(point.run.id)
        if ids[0] != ids[-1]:
            return False
    return any(len(ids) > 1 for ids in groups.values())
