"""What is left of the budget. Its three units are turned into two, FLOPs and runs."""

import math
from dataclasses import dataclass

from sweep_tool.strategies.history import Charge
from sweep_tool.sweepfile.strategy_schema import Budget


@dataclass
class Allowance:
    budget: float  # in FLOPs; like the next two, infinite if nothing limits it
    flops: float
    runs: float
    awaits_speed: bool  # GPU-hours limit it, and no run has yet shown how many FLOPs one buys

    @classmethod
    def of(cls, budget: Budget | None, charges: list[Charge]) -> "Allowance":
        budget = budget or Budget()
        total = budget.flops or math.inf
        flops = total - sum(charge.flops for charge in charges)
        runs = (budget.runs or math.inf) - sum(not charge.is_trunk for charge in charges)
        done = [charge for charge in charges if charge.is_done]
        if budget.gpu_hours is None:
            return cls(total, flops, runs, awaits_speed=False)
        hours = budget.gpu_hours - sum(charge.gpu_hours for charge in charges)
        largest = max(done, key=lambda charge: charge.flops, default=None)
        if largest is None or not largest.gpu_hours:
            return cls(total, flops if hours > 0 else 0.0, runs, awaits_speed=largest is None)
        speed = largest.flops / largest.gpu_hours
        to_come = sum(max(0.0, each.flops - speed * each.gpu_hours) for each in charges if each.is_under_way)
        return cls(min(total, speed * budget.gpu_hours), min(flops, speed * hours - to_come), runs, awaits_speed=False)

    def covers(self, flops: float, runs: float) -> bool:
        return not runs or (flops <= self.flops and runs <= self.runs)

    def take(self, flops: float, runs: float) -> None:
        self.flops -= flops
        self.runs -= runs
