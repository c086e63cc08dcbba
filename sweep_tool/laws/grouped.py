"""Loss laws that tell groups of runs apart, such as precisions or recipes, by measuring each against a reference."""

from typing import Self

import pandas as pd

from sweep_tool.laws import groups, questions
from sweep_tool.laws.estimate import Details, Estimate
from sweep_tool.laws.loss_law import LossLaw
from sweep_tool.laws.reading import read_runs
from sweep_tool.laws.runs import Runs
from sweep_tool.laws.settings import Settings


class GroupedLaw(LossLaw):
    inputs: tuple[str, ...] = ("N", "D", "group")
    compares_precisions = True

    def __init__(self, name: str, reference: str) -> None:
        super().__init__(name)
        self.reference = reference  # the group whose efficiency is 1

    @staticmethod
    def choose_reference(runs: Runs, named: object) -> str:
        return groups.most_precise_or_named(runs, named)

    @classmethod
    def read(cls, frame: pd.DataFrame, settings: Settings) -> tuple[Self, Runs]:
        runs = read_runs(frame, settings.columns, needed=cls.inputs)
        return cls(settings.law, cls.choose_reference(runs, settings.reference)), runs

    @classmethod
    def restore(cls, name: str, estimate: Estimate) -> Self:
        return cls(name, estimate.details["reference"])

    def own_details(self) -> Details:
        return {"reference": self.reference}

    def groups(self, estimate: Estimate) -> list[str]:
        return [self.reference, *(name for name in groups.in_order(estimate.rows.group) if name != self.reference)]

    def is_anchored_by(self, rows: pd.DataFrame) -> bool:
        return self.reference in set(rows.group)

    def as_inputs(self, asked: pd.DataFrame) -> pd.DataFrame:
        if self.group_argument not in asked:
            asked = asked.assign(**{self.group_argument: self.reference})
        rows = questions.as_inputs(asked, ("N", "D", self.group_argument), self.name)
        return rows.assign(group=rows[self.group_argument].map(groups.label))

    def comparable(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows[rows.group == self.reference]
