"""The latest launch of a file decides what more is chosen and spent. This is what that means for the earlier ones."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path

from sweep_tool.spec.sweep import Sweep
from sweep_tool.spec.yaml_file import load_yaml
from sweep_tool.store.launches import StopRules
from sweep_tool.store.ledger import Ledger, OpenLaunch

_CHOOSING = ("target", "tune", "search", "budget")
_WATCHING = ("stop", "notify")  # which change no choice


@dataclass(frozen=True, kw_only=True)
class Amendment:
    launch: OpenLaunch
    stop_rules: StopRules | None = None  # to replace its own
    gpu_hours: float | None = None  # likewise
    stops_choosing: bool = False
    drops_queued_runs: bool = False
    has_other_points: bool = False  # which the latest launch does not take over


def amendments(sweep: Sweep, ledger: Ledger, ids: Set[str], *, is_narrowed: bool) -> list[Amendment]:
    """Let no launch with outdated settings choose or start more of a strategy's runs. `ids` are the file's runs now."""
    found = []
    for launch in ledger.launches:
        amendment = Amendment(launch=launch)
        if launch.is_a_descendants:
            is_outdated = not launch.is_superseded and _has_other_files(launch, sweep)
        else:
            is_outdated = _is_outdated(launch, sweep, ids, is_narrowed=is_narrowed)
            if launch.stop_rules != stop_rules_of(sweep) and _takes_new_rules(launch, sweep):
                amendment = replace(amendment, stop_rules=stop_rules_of(sweep))
        if is_outdated and not launch.is_steered:  # its queued runs stay queued
            amendment = replace(amendment, gpu_hours=sweep.spec.budget.get("gpu_hours"))
        elif is_outdated:
            amendment = replace(
                amendment,
                stops_choosing=True,
                drops_queued_runs=_chooses(launch),
                has_other_points=is_narrowed or not has_the_same_points(launch.overrides, sweep),
            )
        if amendment != Amendment(launch=launch):
            found.append(amendment)
    return found


def _takes_new_rules(launch: OpenLaunch, sweep: Sweep) -> bool:
    """One with other points keeps the rules that its own overrides gave it."""
    has_own_rules = "stop" in map(_section_of, (*launch.overrides, *sweep.overrides))
    return has_the_same_points(launch.overrides, sweep) or not has_own_rules


def _is_outdated(launch: OpenLaunch, sweep: Sweep, ids: Set[str], *, is_narrowed: bool) -> bool:
    if launch.is_superseded:
        return False
    if _has_other_files(launch, sweep):
        return True
    if not has_the_same_points(launch.overrides, sweep):
        return False
    if sorted(launch.overrides) != sorted(sweep.overrides):
        return True
    # The file is as it was, but what it reads may not be, such as conf/.
    return not is_narrowed and not ids >= set(launch.wanted)


def _has_other_files(launch: OpenLaunch, sweep: Sweep) -> bool:
    chain = (each for each in (sweep, *sweep.ancestors) if each.relative_path in launch.texts)
    return any(_sections(launch.texts[each.relative_path]) != _sections(each.file.text) for each in chain)


def has_the_same_points(overrides: Sequence[str], sweep: Sweep) -> bool:
    """Say whether a launch's overrides differ from the sweep's at most in the budget and the like. Others add up."""
    earlier, latest = (
        {each for each in words if _section_of(each) not in (*_CHOOSING, *_WATCHING)}
        for words in (overrides, sweep.overrides)
    )
    return earlier == latest


def _chooses(launch: OpenLaunch) -> bool:
    """Say whether a strategy or a budget chose its runs. If not, they are the plain grid of a chain or of branches."""
    files = [_sections(text) for text in launch.texts.values()]
    has_section = any(name in sections for sections in files for name in (*_CHOOSING, "method"))  # the last is W&B's
    return has_section or not files or any(_section_of(each) in _CHOOSING for each in launch.overrides)


def stop_rules_of(sweep: Sweep) -> StopRules:
    """A launch also trains the earlier sweeps of its chain, so a NaN that one of those allows stops no run."""
    nan = all(each.spec.stop.nan for each in (sweep, *sweep.ancestors))
    return StopRules(section=sweep.spec.stop.model_dump() | {"nan": nan}, prunes=sweep.spec.stop.prunes)


def _sections(text: str) -> dict[str, str]:
    """Return what each section of a sweep file says, without its comments and spacing."""
    data = load_yaml(Path("sweep.yaml"), text=text).data
    return {name: repr(value) for name, value in data.items() if name not in _WATCHING}


def _section_of(override: str) -> str:
    return override.lstrip("+~").partition("=")[0].partition(".")[0]
