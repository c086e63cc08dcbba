"""Checks for keys that have no effect, which are most often misspelt."""

from collections import defaultdict

from sweep_tool.errors import Problems, SweepError, closest, suggest
from sweep_tool.names import flatten
from sweep_tool.planning.parent import Parent
from sweep_tool.planning.points import Planner, Point
from sweep_tool.planning.run import Unpassed
from sweep_tool.roles import SCALES, Role
from sweep_tool.spec.axes import SECTIONS, Cell, Setting, settings_of
from sweep_tool.spec.language.values import Key
from sweep_tool.spec.overrides import PARAMETER_SECTIONS
from sweep_tool.spec.strategy_sections import free_in_file
from sweep_tool.spec.sweep import COMMAND_LINE
from sweep_tool.spec.tree import overlaps


def unpassed_nulls(planner: Planner, points: list[Point]) -> list[Unpassed]:
    """Find the swept nulls whose flags are left out, where the file does not say that this is meant."""
    given = [each for each in planner.sweep.fixed if each.section == COMMAND_LINE]
    nulls = {each for each in (*settings_of(planner.sweep.axes), *given) if each.value is None}
    nulls = {each for each in nulls if each.key[0] not in SECTIONS and not _is_label(each, planner)}
    if not nulls:
        return []
    args = [flatten(point.run.trainer.args or {}) for point in points]
    ever_passed = {name for own in args for name, value in own.items() if value is not None}
    found = {}
    for point, own in zip(points, args, strict=True):
        flags = point.run.trainer.flags
        gets_nulls = flags.like_wandb or (flags.style in ("none", "json") and not point.run.trainer.config)
        if flags.nulls is not None or gets_nulls:
            continue
        left_out = {name for name, value in own.items() if value is None}
        for setting in nulls.intersection([*point.cell, *given]):
            if setting.name in left_out or left_out & ever_passed:
                fault = (
                    f"{setting.source.origin}: null gives no flag, so the trainer would use its own default; to pass "
                    "null, set trainer.flags.nulls: true, or false if its default is what you mean"
                )
                found[setting.name] = Unpassed(setting.name, fault, is_null=True)
    return list(found.values())


def check_unread(planner: Planner, first: Cell, problems: Problems) -> list[Unpassed]:
    """Report the keys that nothing reads, and return those that are only fixed parameters.

    `first` is the cell of the first point, which also has the keys that a strategy chooses.
    """
    varied = [each for each in (*settings_of(planner.sweep.axes), *first) if not isinstance(each, Parent)]
    read = _names_read(planner)
    defined = _names_defined(planner)
    unpassed = []
    _check_labels(planner, first, problems)
    for setting in _unread(planner, varied):
        is_unknown = setting.section == COMMAND_LINE and not setting.added and setting.key[0] not in defined
        if is_unknown and not planner.sweep.leaves_keys_to_the_app:
            problems.add(_no_such_key(setting, known=read | (defined - set(SECTIONS))))
            continue
        if planner.passes_all or _is_label(setting, planner):
            continue
        hint = _hint(setting, read)
        may_be_a_label = setting.section == "zip" and not hint  # for the keys that move with it
        if setting in varied and not may_be_a_label:
            problems.add(_changes_nothing(setting, read))
        elif setting.section not in ("derive", "zip"):
            remedy = hint or "; pass it in the trainer's args, list it under labels, or remove it"
            unpassed.append(
                Unpassed(setting.name, f"{setting.source.origin}: reaches no argument of the trainer{remedy}")
            )
    return unpassed


def check_each_axis_matters(planner: Planner, points: list[Point], problems: Problems) -> None:
    """Report each varied key that makes no difference to any run. The keys of `zip` count as one."""
    first: dict[Key, Setting] = {}
    for setting in settings_of(planner.sweep.axes):
        first.setdefault(("zip",) if setting.section == "zip" else setting.key, setting)
    for setting in first.values():
        keys = {setting.key}
        if setting.section == "zip":
            keys |= {other.key for other in points[0].cell if other.section == "zip"}
        if not keys <= planner.sweep.labels and _makes_no_difference(keys, points):
            problems.add(_changes_nothing(setting, _names_read(planner) - {setting.name}))


def _is_label(setting: Setting, planner: Planner) -> bool:
    """The laws and the displays read a size or a length, even where no trainer receives it."""
    if planner.roles and setting.name in map(planner.roles.name, (*SCALES, Role.STEPS)):
        return True
    return any(setting.key[: len(label)] == label for label in planner.sweep.labels)


def _check_labels(planner: Planner, first: Cell, problems: Problems) -> None:
    sweep = planner.sweep
    known = {setting.name for setting in (*sweep.fixed, *settings_of(sweep.axes), *first)} - set(SECTIONS)
    for index, name in enumerate(sweep.spec.labels):
        if not any(other == name or other.startswith(f"{name}.") for other in known):
            problems.add(sweep.file.origin("labels", index).error(f"nothing sets '{name}'{suggest(name, known)}"))


def _unread(planner: Planner, varied: list[Setting]) -> list[Setting]:
    """Return one setting for each parameter that nothing reads: the first that varies it, or else its fixed one."""
    by_key = {setting.key: setting for setting in (*planner.sweep.fixed, *reversed(varied))}
    return [
        setting
        for key, setting in by_key.items()
        if key[0] not in SECTIONS and not setting.group and not any(overlaps(key, read) for read in planner.reads)
    ]


def _names_read(planner: Planner) -> set[str]:
    return {".".join(key) for key in planner.reads}


def _names_defined(planner: Planner) -> set[str]:
    """Return the top-level names that conf/ and the sweep file define, before any override."""
    spec = planner.sweep.spec
    names = [*spec.params, *spec.grid, *spec.zip, *spec.derive, *free_in_file(planner.sweep.file)]
    for case in spec.cases:
        names += [*case, *(case.get("grid") or ())]
    return planner.assembler.from_conf | {_top_level(name) for name in names}


def _top_level(name: str) -> str:
    head, _, _ = name.lstrip("+").partition(".")
    return head


def _makes_no_difference(keys: set[Key], points: list[Point]) -> bool:
    """Whether some points differ in these keys alone, and all that do share their run."""
    ids_by_other_settings: dict[object, list[str]] = defaultdict(list)
    for point in points:
        others = frozenset((other.key, repr(other.value)) for other in point.cell if other.key not in keys)
        ids = ids_by_other_settings[others]
        if ids and point.run.id != ids[0]:
            return False
        ids.append(point.run.id)
    return any(len(ids) > 1 for ids in ids_by_other_settings.values())


def _hint(setting: Setting, known: set[str]) -> str:
    match = closest(setting.name, known)
    return f"; did you mean '{match}'?" if match else ""


def _no_such_key(setting: Setting, known: set[str]) -> SweepError:
    head, *below = setting.key
    if head in PARAMETER_SECTIONS and below:
        hint = f"; did you mean '{'.'.join(below)}', without its section?"
    else:
        hint = _hint(setting, known) or ";"
    return setting.source.origin.error(f"the sweep has no '{setting.name}'{hint} +{setting.name}=... adds a new key")


def _changes_nothing(setting: Setting, read: set[str]) -> SweepError:
    if isinstance(setting, Parent):
        return setting.source.origin.error("every parent gives the same runs; pass ${parent.dir} to the trainer")
    first_value = setting.source.origin
    whole_axis = first_value._replace(key=first_value.key.removesuffix("[0]"))
    hint = _hint(setting, read) or "; pass it in the trainer's args, list it under labels, or remove it"
    return whole_axis.error(f"is swept but changes no run{hint}")
