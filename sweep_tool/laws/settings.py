"""What a law is told when it is fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sweep_tool.laws.solver import Objective

# A parameter of a formula: a range [low, high] to fit it in, a number, or a formula of earlier names.
Declaration = Sequence[float] | float | str


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The user's options, checked and with their defaults filled in."""

    law: str  # a name, or the text of a formula
    columns: Mapping[str, str]  # the columns that the user named, by role
    reference: object  # the precision whose efficiency is 1; None for the highest
    params: Mapping[str, Declaration]
    objective: Objective
    draws: int  # the size of the bootstrap
