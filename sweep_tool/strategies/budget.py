"""`budget`: what each run counts for, and how much is left."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

from sweep_tool.sweepfile.schema.strategies import Budget


class Charge(NamedTuple):
    """What a run that has started or is queued counts for in the budget."""

    flops: float
    gpu_hours: float  # so far
    is_done: bool
    is_under_way: bool
    is_trunk: bool


class Price(NamedTuple):
    """What some runs would add."""

    flops: float
    runs: float


@dataclass
class Allowance:
    """What is left of a budget. Each amount is infinite if nothing limits it."""

    budget: float  # in FLOPs, spent or not
    flops: float
    runs: float
    gpu_hours: float
    awaits_speed: bool = False  # GPU-hours limit it, and no run has yet shown how many FLOPs one buys

    @classmethod
    def of(cls, budget: Budget, charges: Collection[Charge]) -> "Allowance":
        total = budget.flops or math.inf
        return cls(
            budget=total,
            flops=total - sum(charge.flops for charge in charges),
            runs=(budget.runs or math.inf) - len(charges),
            gpu_hours=(budget.gpu_hours or math.inf) - sum(charge.gpu_hours for charge in charges),
        )

    @classmethod
    def to_plan_by(cls, budget: Budget, charges: Collection[Charge]) -> "Allowance":
        """Return what a strategy may plan to spend. GPU-hours become FLOPs at the speed of the largest done run."""
        left = cls.of(budget, charges)
        left.runs += sum(charge.is_trunk for charge in charges)  # it prices a trunk as part of the runs that share it
        if budget.gpu_hours is None:
            return left
        largest = max((charge for charge in charges if charge.is_done), key=lambda charge: charge.flops, default=None)
        if largest is None or not largest.gpu_hours:
            return replace(left, flops=left.flops if left.gpu_hours > 0 else 0.0, awaits_speed=largest is None)
        speed = largest.flops / largest.gpu_hours
        to_come = sum(max(0.0, each.flops - speed * each.gpu_hours) for each in charges if each.is_under_way)
        return replace(
            left,
            budget=min(left.budget, speed * budget.gpu_hours),
            flops=min(left.flops, speed * left.gpu_hours - to_come),
        )

    def covers(self, price: Price) -> bool:
        return not price.runs or (price.flops <= self.flops and price.runs <= self.runs and self.gpu_hours > 0)

    def take(self, price: Price) -> None:
        self.flops -= price.flops
        self.runs -= price.runs
