"""The latest launch of a file owns all that has not started. This is what that means for the earlier ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sweep_tool.choose.budget import Allowance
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
    withdraws_all: bool = False  # of its runs that have not begun
    hands_over: bool = False  # those of them that the latest launch wants
    is_news: bool = False  # its strategy stops, and the latest launch does not simply go on in its place
    has_other_points: bool = False  # which the latest launch does not take over


def amendments(sweep: Sweep, ledger: Ledger, *, is_narrowed: bool) -> list[Amendment]:
    """Let the latest launch own whatever has not begun within its scope. A lowered budget holds outside that too."""
    left = Allowance.of(sweep.spec.budget, ledger.charges.values()).left
    is_over_budget = any(amount < 0 for amount in left.values())
    found = []
    for launch in ledger.launches:
        if not launch.is_a_descendants:
            found.append(_of_own(launch, sweep, is_narrowed=is_narrowed, is_over_budget=is_over_budget))
        elif not launch.is_superseded and _has_other_files(launch, sweep):
            found.append(Amendment(launch=launch, stops_choosing=True, withdraws_all=_chooses(launch), is_news=True))
    return found


def _of_own(launch: OpenLaunch, sweep: Sweep, *, is_narrowed: bool, is_over_budget: bool) -> Amendment:
    is_in_scope = not is_narrowed and has_the_same_points(launch.overrides, sweep)
    is_outdated = _is_outdated(launch, sweep)
    is_choosing = launch.is_steered and not launch.is_superseded
    stops_choosing = is_choosing and (is_in_scope or is_outdated)
    withdraws_all = is_in_scope or (is_outdated and is_over_budget)
    has_other_rules = launch.stop_rules != stop_rules_of(sweep) and _takes_new_rules(launch, sweep)
    return Amendment(
        launch=launch,
        stop_rules=stop_rules_of(sweep) if has_other_rules else None,
        gpu_hours=sweep.spec.budget.get("gpu_hours", math.inf) if is_outdated else None,
        stops_choosing=stops_choosing,
        withdraws_all=withdraws_all,
        hands_over=not withdraws_all and (stops_choosing or not is_choosing),  # a strategy waits for its own runs
        is_news=is_outdated and (stops_choosing or (withdraws_all and not is_in_scope)),
        has_other_points=not is_in_scope,
    )


def _takes_new_rules(launch: OpenLaunch, sweep: Sweep) -> bool:
    """One with other points keeps the rules that its own overrides gave it."""
    has_own_rules = "stop" in map(_section_of, (*launch.overrides, *sweep.overrides))
    return has_the_same_points(launch.overrides, sweep) or not has_own_rules


def _is_outdated(launch: OpenLaunch, sweep: Sweep) -> bool:
    """Say whether the file has been edited since, or the same points are launched with another budget or the like."""
    has_other_options = has_the_same_points(launch.overrides, sweep) and sorted(launch.overrides) != sorted(
        sweep.overrides
    )
    has_a_new_budget = any(_section_of(each) == "budget" and each not in launch.overrides for each in sweep.overrides)
    return has_other_options or has_a_new_budget or _has_other_files(launch, sweep)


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
