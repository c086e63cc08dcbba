"""From a table and the user's options to the law that is to be made: its name, its columns' roles and its variables."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws import catalogue
from sweep_tool.laws.catalogue import unknown_law
from sweep_tool.laws.method import check_method
from sweep_tool.laws.options import LawSpec, Options
from sweep_tool.laws.table.columns import check_declared, missing, roles_of, with_derived_columns
from sweep_tool.laws.table.groups import bits_in_name, label
from sweep_tool.laws.table.variables import columns_matching
from sweep_tool.names import column_named
from sweep_tool.roles import SCALES, Role, Roles, overriding
from sweep_tool.roles.guessing import guess, has_usual_name

_LABELS = (Role.CATEGORY, Role.PRECISION)


def specify(table: pd.DataFrame, options: Options, found: Sequence[str] = ()) -> LawSpec:
    """`found` are variables that nobody named, but that tell the table's runs apart."""
    _check(options)
    names = list(table.columns)
    shares = columns_matching(options.mixture, names, "mixture")
    named = columns_matching(options.variables, names, "variables")
    if both := [name for name in named if name in shares]:
        raise SweepError(f"{both[0]} is named under both variables and mixture; keep one")
    roles = roles_for(table, options)
    if options.roles:
        check_declared(table, options.roles)
    shares = list(dict.fromkeys([*shares, *roles.names(Role.SHARE)]))
    named = [*(name for name in named if _is_variable(name, roles)), *shares]
    arms = _arms(table, options, roles)
    sides = _sides(table, roles, [*named, *found], arms) if catalogue.takes_variables(options.law) else []
    takes_variables = catalogue.takes_variables(options.law)
    if (named or options.cost or options.weight_bytes) and not takes_variables:
        raise SweepError(
            f"variables, mixture, cost and weight_bytes are for the law auto, and not for {options.law}; leave it out"
        )
    # A category that nobody named may well be the dataset, and the one with the lowest loss is no better for that.
    held = {name for name in found if table[name].dtype.kind not in "iuf" or roles.of(name) in _LABELS}
    if arms and not named and held >= set(found):
        held.add(arms)
    variables = list(dict.fromkeys([*filter(None, [arms]), *named, *found, *sides]))
    return LawSpec(
        law=_name_of_law(options, roles, arms, variables),
        roles=roles,
        variables=variables,
        arms=arms,
        held=held,
        may_lack_sizes=bool(options.may_lack_sizes or named or sides or options.compare),
        cost=options.cost,
        weight_bytes=options.weight_bytes,
        price=options.price,
        reference=options.reference if arms else None,
        params=options.params or {},
        rules=options.rules or {},
    )


def roles_for(table: pd.DataFrame, options: Options) -> Roles:
    """Resolve the roles of a table's columns, and of those that the options describe."""
    names = list(table.columns)
    declared = options.declared
    if options.compare or options.law == catalogue.AUTO_IF_ARMS_ARE_COMPARED:
        compared = options.compare or options.by
        declared = overriding({compared: Role.CATEGORY} if compared else {}, replace(options, by=None).declared)
    declared |= dict.fromkeys(columns_matching(options.mixture, names, "mixture"), Role.SHARE)
    table = with_derived_columns(table, options.loss, options.compare or options.by)
    named = columns_matching(options.variables, names, "variables")
    # A column that is named as a variable is no size, unless it has a size's own name.
    for name in named:
        if name not in declared and (role := guess(name)) in SCALES and not has_usual_name(name, role):
            declared[name] = Role.NUMBER
    return roles_of(table, declared, settings=[name for name in named if guess(name) is not Role.LOSS])


def _check(options: Options) -> None:
    if message := unknown_law(options.law or ""):
        raise SweepError(message)
    check_method(options)
    if options.price is not None and not 0 < options.price < float("inf"):
        raise SweepError("price is the money for one GPU-hour, so must be above 0")
    has_arms = catalogue.takes_variables(options.law) or _needs_arms(options.law)
    if (options.by or options.reference is not None) and not (has_arms or options.compare):
        raise SweepError(
            "by and reference are for the precision laws; to fit one group of rows, select it with --where, "
            "and to compare groups, use --compare"
        )
    if options.params and (not options.law or options.law in catalogue.NAMES):
        raise SweepError("params are for a law given as a formula")


def _needs_arms(law: str | None) -> bool:
    return law in catalogue.LAWS and catalogue.LAWS[law].has_arms


def _is_variable(name: str, roles: Roles) -> bool:
    """Size and tokens may be named as variables, but are in the law already."""
    if name == roles.name(Role.LOSS):
        raise SweepError(f"{name} is the loss, so it cannot also be a variable")
    if roles.of(name) is Role.SEED:
        raise SweepError(f"{name} is no variable, since seeds are averaged; leave it out")
    return name not in map(roles.name, SCALES)


def _sides(table: pd.DataFrame, roles: Roles, variables: list[str], arms: str | None) -> list[str]:
    """Return the width and the depth, as far as they vary, if either is a variable, is swept or has a declared role."""
    names = [name for name in map(roles.name, (Role.WIDTH, Role.DEPTH)) if name and name != arms]
    names = [name for name in names if name in table and table[name].nunique() > 1]
    wanted = {*variables, *table.attrs.get("swept", ()), *roles.declared}
    return names if wanted.intersection(names) else []


def _arms(table: pd.DataFrame, options: Options, roles: Roles) -> str | None:
    """Return the column that is compared, or else that of the precisions if the law tells them apart."""
    if named := options.compare or options.by:
        return column_named(named, roles.by_name)
    precision = roles.name(Role.PRECISION)
    if _needs_arms(options.law):
        if precision is None:
            raise missing(Role.PRECISION, roles, table)
        return precision
    if precision is None or not catalogue.takes_variables(options.law):
        return None
    widths = {bits_in_name(label(value)) for value in table[precision].dropna().unique()}
    return precision if len(widths - {None}) > 1 else None


def _name_of_law(options: Options, roles: Roles, arms: str | None, variables: list[str]) -> str:
    """Choose by what the table holds. A choice by a back-test on a few runs predicts worse than one good form."""
    if options.law and not catalogue.takes_variables(options.law):
        return options.law
    if arms:
        is_precision = roles.of(arms) is Role.PRECISION
        return catalogue.AUTO_IF_PRECISION_VARIES if is_precision else catalogue.AUTO_IF_ARMS_ARE_COMPARED
    has_only_compute = [role for role in SCALES if roles.name(role)] == [Role.FLOPS]
    if has_only_compute and not variables and options.law in (None, catalogue.AUTO):
        return catalogue.AUTO_OVER_COMPUTE_ALONE
    return catalogue.AUTO_OVER_SIZE_AND_TOKENS
