"""The latest launch of a file decides what more is chosen and spent. This is what it does to the earlier ones."""

import shlex
from pathlib import Path

from sweep_tool.status.rows import Row
from sweep_tool.status.view import PlannedView
from sweep_tool.store.launches import Launch, StopRules
from sweep_tool.store.records import State
from sweep_tool.sweepfile.sweep import Sweep
from sweep_tool.sweepfile.yaml_file import load_yaml

_CHOOSING = ("target", "tune", "search", "budget")
_WATCHING = ("stop", "notify")  # which change no choice
_SHOWN = 5  # ids in a note


def supersede(view: PlannedView, file: Path) -> list[str]:
    """Let no launch with outdated settings choose or start more of a strategy's runs. Return notes for the user."""
    notes = []
    for launch in view.owner.descendant_launches():  # which choose this sweep's runs too
        if launch.is_open() and not launch.is_superseded() and _has_other_files(launch, view):
            _stop_choosing(launch, view)
            notes.append(f"{launch.manifest.file} was launched with other settings for this sweep; launch it again")
    for launch in _earlier(view):
        if launch.stop_rules() != (rules := stop_rules_of(view.sweep)) and _takes_new_rules(launch, view):
            launch.set_stop_rules(rules)
        if not _is_outdated(launch, view):
            continue
        if not launch.manifest.steered:  # its queued runs stay queued
            if view.sweep.spec.budget and (hours := view.sweep.spec.budget.gpu_hours):
                launch.set_gpu_hours(hours)
            continue
        _stop_choosing(launch, view)
        if not _has_the_same_points(launch, view) or view.groups is not None:
            command = shlex.join(["sweep", "launch", str(file), *launch.manifest.overrides])
            notes.append(f"an earlier launch had other settings, so it chooses no more runs; to go on: {command}")
        else:
            notes.append("an earlier launch had other settings, so it chooses no more runs")
    return list(dict.fromkeys(notes))


def stop_rules_of(sweep: Sweep) -> StopRules:
    """A launch also trains the earlier sweeps of its chain, so a NaN that one of those allows stops no run."""
    nan = all(each.spec.stop.nan for each in (sweep, *sweep.ancestors))
    return StopRules(section=sweep.spec.stop.model_dump() | {"nan": nan}, prunes=sweep.spec.stop.prunes)


def _takes_new_rules(launch: Launch, view: PlannedView) -> bool:
    """One with other points keeps the rules that its own overrides gave it."""
    has_own_rules = any(_section_of(override) == "stop" for override in launch.manifest.overrides)
    return _has_the_same_points(launch, view) or not (has_own_rules or "stop" in map(_section_of, view.sweep.overrides))


def _stop_choosing(launch: Launch, view: PlannedView) -> None:
    launch.supersede()
    if _chooses(launch):
        for id in launch.wanted().keys() - view.store.run_ids():
            launch.drop(id)


def _earlier(view: PlannedView) -> list[Launch]:
    return [launch for launch in view.survey.launches if view.owner.owns(launch)]


def _is_outdated(launch: Launch, view: PlannedView) -> bool:
    if launch.is_superseded():
        return False
    if _has_other_files(launch, view):
        return True
    if not _has_the_same_points(launch, view):
        return False
    if sorted(launch.manifest.overrides) != sorted(view.sweep.overrides):
        return True
    # The file is as it was, but what it reads may not be, such as conf/.
    return view.groups is None and any(id in launch.wanted() for id in _not_in_the_file(view))


def _has_other_files(launch: Launch, view: PlannedView) -> bool:
    texts = launch.sweep_files()
    chain = (each for each in (view.sweep, *view.sweep.ancestors) if each.relative_path in texts)
    return any(_sections(texts[each.relative_path]) != _sections(each.file.text) for each in chain)


def _sections(text: str) -> dict[str, str]:
    """Return what each section of a sweep file says, without its comments and spacing."""
    data = load_yaml(Path("sweep.yaml"), text=text).data
    return {name: repr(value) for name, value in data.items() if name not in _WATCHING}


def _section_of(override: str) -> str:
    return override.lstrip("+~").partition("=")[0].partition(".")[0]


def _is_about_choosing(override: str) -> bool:
    return _section_of(override) in _CHOOSING


def _has_the_same_points(launch: Launch, view: PlannedView) -> bool:
    """Say whether their overrides differ at most in the budget and the like. Other launches add up."""
    earlier, latest = (
        {each for each in overrides if _section_of(each) not in (*_CHOOSING, *_WATCHING)}
        for overrides in (launch.manifest.overrides, view.sweep.overrides)
    )
    return earlier == latest


def _chooses(launch: Launch) -> bool:
    """Say whether a strategy or a budget chose its runs. If not, they are the plain grid of a chain or of branches."""
    files = [_sections(text) for text in launch.sweep_files().values()]
    has_section = any(name in sections for sections in files for name in (*_CHOOSING, "method"))  # the last is W&B's
    return has_section or not files or any(map(_is_about_choosing, launch.manifest.overrides))


def _not_in_the_file(view: PlannedView) -> set[str]:
    return view.survey.wanted.keys() - {row.id for row in (*view.with_ancestors, *view.unselected)}


def unwanted(view: PlannedView) -> list[Row]:
    """Return the queued and running work of launches like this one that the file no longer has."""
    alike = [launch for launch in _earlier(view) if _has_the_same_points(launch, view)]
    ids = [id for id in _not_in_the_file(view) if any(id in launch.wanted() for launch in alike)]
    statuses = view.survey.statuses(sorted(ids))
    return [Row(id=id, params={}, status=status, is_current=False) for id, status in statuses.items() if status.wanted]


def note_on_unwanted(view: PlannedView, file: Path) -> list[str]:
    rows = unwanted(view)
    if not rows:
        return []
    running = sum(row.status.state == State.RUNNING for row in rows)
    names = ", ".join(row.id[:8] for row in rows[:_SHOWN])
    if len(rows) > _SHOWN:
        names += f" and {len(rows) - _SHOWN:,} more"
    command = shlex.join(["sweep", "cancel", str(file), *view.sweep.overrides, "--unwanted"])
    return [
        f"the file no longer wants {running:,} running and {len(rows) - running:,} queued runs of earlier launches "
        f"({names}); they go on unless you cancel them: {command}"
    ]
