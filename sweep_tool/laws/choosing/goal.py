"""A run to predict, in a law's own terms."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from sweep_tool.laws.answers.answers import Limits
from sweep_tool.laws.answers.loss import FittedLaw
from sweep_tool.laws.answers.recipes import Option
from sweep_tool.laws.model.law import Law


@dataclass(frozen=True)
class Goal:
    given: dict[str, Any]  # by key. All else is taken at its best, so C alone stands for the best N and D
    limits: Limits = field(default_factory=Limits)
    name: str = ""  # for people

    def with_values(self, given: dict[str, Any]) -> "Goal":
        return replace(self, given=self.given | given)

    def is_open(self, law: Law) -> bool:
        """Say whether it leaves anything to choose."""
        return self.limits != Limits() or any(each.lacks(self.given) for each in law.inputs)

    @property
    def question(self) -> dict[str, Any]:
        """What it gives, without FLOPs that only follow from its size and tokens."""
        sizes_fix_flops = {"N", "D"} <= self.given.keys()
        return {key: value for key, value in self.given.items() if key != "C" or not sizes_fix_flops}

    def options(self, fitted: FittedLaw) -> list[Option]:
        """Return the best runs that it allows, best first."""
        return fitted.options(self.question, self.limits)


def rows_of(goals: Sequence[Goal], fitted: FittedLaw) -> pd.DataFrame:
    """Return the law's inputs for each goal. Raise SweepError if the fit cannot place one."""
    return pd.DataFrame([goal.options(fitted)[0].run if goal.is_open(fitted.law) else goal.given for goal in goals])
