"""Groups of rows that share a precision or an arm: their names, their order and their widths in bits."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws.table.runs import Runs
from sweep_tool.roles import Role
from sweep_tool.roles.guessing import has_usual_name

_NUMBER = r"\d+(\.\d+)?"


def label(value: object) -> str:
    """Return the name of a group, which is `4` for 4, 4.0 and "4"."""
    if isinstance(value, float | np.floating):
        return f"{value:g}"
    return str(value).strip()


def joint_label(values: Iterable[object]) -> str:
    """Return the name of a group that several columns define, such as `4,8`."""
    return ",".join(map(label, values))


def in_order(groups: Iterable[str]) -> list[str]:
    """List each group once: first those that are numbers, by value, and then the others, by name."""

    def key(group: str) -> tuple[float, str]:
        try:
            return float(group), group
        except ValueError:
            return np.inf, group

    return sorted(set(groups), key=key)


def is_number(group: str) -> bool:
    return bool(re.fullmatch(_NUMBER, group))


def bits_in_name(group: str) -> float | None:
    """Return the first number in a name such as `fp8` or `int4`."""
    number = re.search(_NUMBER, group)
    return float(number.group()) if number else None


def single_width(runs: Runs) -> float | None:
    """Return the bits of the weights, if the table gives all runs the same."""
    column = runs.roles.name(Role.PRECISION)
    names = set(runs.source(column).dropna().map(label)) if column else set()
    return bits_in_name(names.pop()) if len(names) == 1 else None


def warn_of_near_twins(runs: Runs, column: str, values: Iterable[str]) -> None:
    """Warn of names that differ only in letter case, encoding or a full stop. They are fitted as different values."""
    first_spellings: dict[str, str] = {}
    for name in in_order(values):
        other = first_spellings.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if other != name:
            runs.warnings.append(f"{column} has both '{other}' and '{name}'; if they are one value, spell them alike")


def warn_unless_widths(runs: Runs, column: str, values: pd.Series) -> None:
    widths = bits_of_groups(runs, values)
    if values.nunique() > 1 and (set(widths) != set(values) or len(set(widths.values())) == 1):
        runs.warnings.append(
            f"{column} does not look like a bit width, and --by only scales N, so eff misreads any other gain; "
            f"to learn which arm is better and by how much, use --compare {column}"
        )


def bits_of_groups(runs: Runs, values: pd.Series) -> dict[str, float]:
    """Find each group's bits: its name if that is a number, else a column of bits, else a number within its name."""
    numeric = (name for name in runs.roles.names(Role.PRECISION) if runs.table[name].dtype.kind in "iuf")
    column = next(
        (name for name in numeric if has_usual_name(name, Role.PRECISION) and name not in runs.variables), None
    )
    listed = runs.source(column).groupby(values).median().to_dict() if column else {}
    bits = {}
    for group in in_order(values):
        if group in listed and not is_number(group):
            bits[group] = float(listed[group])
        elif (number := bits_in_name(group)) is not None:
            bits[group] = number
    return bits


def first_or_named(runs: Runs, column: str, values: pd.Series, named: object) -> str:
    """Choose the group that the user named, or else the one that comes first in the table."""
    if named is None:
        usable = set(values)  # the first row may have failed, and its arm is still the first
        return next(name for name in runs.table[column].map(label) if name in usable)
    groups = in_order(values)
    for name in (label(named), joint_label(named if isinstance(named, list | tuple) else str(named).split(","))):
        if name in groups:
            return name
    raise SweepError(f"--reference: no run has {column} {named}{suggest(label(named), groups)}")


def most_precise_or_named(runs: Runs, column: str, values: pd.Series, named: object) -> str:
    """Choose the group that the user named, or else the one with the most bits."""
    if named is not None:
        return first_or_named(runs, column, values, named)
    groups = in_order(values)
    if all(re.fullmatch(r"\d+(,\d+)+", group) for group in groups):  # several columns of widths
        return max(groups, key=lambda group: sum(map(int, group.split(","))))
    bits = bits_of_groups(runs, values)
    highest = [group for group in bits if bits[group] == max(bits.values())]
    if len(highest) > 1:  # as when a table lists an FP4 group under 16 bits
        highest = [group for group in highest if f"{bits[group]:g}" in group]
    if len(highest) != 1:
        raise SweepError(
            f"cannot tell which of {', '.join(groups)} is full precision; name it with --reference, "
            "or use --compare if they are arms"
        )
    return highest[0]
