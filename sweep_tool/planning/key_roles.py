"""The roles of a sweep's keys, from what it declares and from the values at its points."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sweep_tool.errors import Problems, suggest
from sweep_tool.roles import COUNTS, MEASUREMENTS, NOT_SETTINGS, Role, Roles, overriding
from sweep_tool.roles.guessing import resolve
from sweep_tool.roles.values import fault_of
from sweep_tool.spec.axes import parse_key, settings_of
from sweep_tool.spec.sweep import Sweep

_SAMPLE = 500  # points whose values a guess must fit


def roles_of_points(sweep: Sweep, points: Sequence[dict[str, Any]], of_trainer: dict[str, Role]) -> Roles:
    """`points` has the parameters of each. A trainer may declare roles for keys that this sweep does not set."""
    values = _values(points[:: 1 + len(points) // _SAMPLE])
    declared = overriding(sweep.declared_roles, {name: role for name, role in of_trainer.items() if name in values})
    swept = [each.name for each in settings_of(sweep.axes)] + [key.name.lstrip("+") for key in sweep.free]
    roles = resolve(values, declared, settings=[name for name in swept if parse_key(name) not in sweep.labels])
    # A parameter is no result, whatever its name.
    guessed = {name for name in roles.names(*NOT_SETTINGS) if name not in declared}
    by_name = {name: role for name, role in roles.by_name.items() if name not in guessed}
    return replace(roles, by_name=by_name, main={role: name for role, name in roles.main.items() if name in by_name})


def _values(points: Sequence[dict[str, Any]]) -> dict[str, list[Any]]:
    found: dict[str, dict[str, Any]] = defaultdict(dict)
    for params in points:
        for name, value in params.items():
            found[name][repr(value)] = value
    return {name: list(values.values()) for name, values in found.items()}


def check_declared_roles(
    sweep: Sweep, points: Sequence[dict[str, Any]], patterns: Sequence[str], problems: Problems
) -> None:
    """Report each role that is for a key which nothing sets and no pattern reads, or whose values cannot have it."""
    declared = sweep.spec.roles
    inherited = sweep.parent.spec.roles if sweep.parent else {}
    for name, role in declared.items():
        origin = sweep.file.origin("roles", name)
        values = list({repr(params[name]): params[name] for params in points if name in params}.values())
        is_reported = role in MEASUREMENTS or (role in COUNTS and any(f"(?P<{name}>" in each for each in patterns))
        if not values and not is_reported and name not in inherited:
            problems.add(origin.error(f"the sweep has no such key{suggest(name, points[0])}"))
        elif values and role in NOT_SETTINGS and role is not Role.IGNORE:
            problems.add(origin.error(f"is a parameter, and the role {role} is for a result; choose another role"))
        elif fault := fault_of(name, declared, values):
            problems.add(origin.error(fault))


def swept_keys(sweep: Sweep, varied: Sequence[str]) -> list[str]:
    """List the keys whose runs a law must never pool."""
    return [name for name in varied if parse_key(name) not in sweep.labels]


def declared_in(sweep: Sweep, roles: Roles) -> dict[str, Role]:
    """Return the roles that a sweep and its trainer declare. Those of the `fit` section are options of their own."""
    of_section = sweep.spec.fit.options().declared if sweep.spec.fit else {}
    return {name: role for name, role in roles.by_name.items() if name in roles.declared and name not in of_section}
