"""`budget`: what is left of it, and which runs that covers. Every strategy spends through an `Allowance`."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from sweep_tool.choose.strategy import Member
from sweep_tool.choose.timing import Times
from sweep_tool.costs import COSTS, Amounts, Work, cost_of_all
from sweep_tool.spec.language.values import parse_duration
from sweep_tool.spec.schema.executor import Resources
from sweep_tool.store.ledger import Charge


@dataclass
class Allowance:
    caps: dict[str, float]  # by unit. Each is infinite if nothing limits it.
    left: dict[str, float]
    awaits_speed: bool = False  # GPU-hours limit it, and no run has yet shown how many FLOPs one buys
    speed: float | None = None  # how many that is

    @classmethod
    def of(cls, budget: Amounts, charges: Collection[Charge]) -> "Allowance":
        caps = {unit: budget.get(unit, math.inf) for unit in COSTS}
        spent = cost_of_all(charge.work for charge in charges)
        return cls(caps, {unit: cap - spent[unit] for unit, cap in caps.items()})

    @classmethod
    def to_plan_by(cls, budget: Amounts, charges: Collection[Charge]) -> "Allowance":
        """Return what a strategy may plan to spend. GPU-hours become FLOPs at the speed of the largest done run."""
        found = cls.of(budget, charges)
        caps, left = found.caps, found.left
        left["runs"] += sum(charge.is_trunk for charge in charges)  # a trunk is priced with the runs that share it
        if "gpu_hours" not in budget:
            return found
        largest = _largest_done(charges)
        if largest is None or not largest.work.gpu_hours:
            left["flops"] = left["flops"] if left["gpu_hours"] > 0 else 0.0
            return replace(found, awaits_speed=largest is None)
        speed = largest.flops / largest.work.gpu_hours
        to_come = sum(max(0.0, each.flops - speed * each.work.gpu_hours) for each in charges if each.is_under_way)
        caps["flops"] = min(caps["flops"], speed * caps["gpu_hours"])
        left["flops"] = min(left["flops"], speed * left["gpu_hours"] - to_come)
        return replace(found, speed=speed)

    def covers(self, price: Amounts) -> bool:
        """A unit that is known only afterwards has no price, and covers a run for as long as any of it is left."""
        return not price["runs"] or all(left > 0 and price[unit] <= left for unit, left in self.left.items())

    def take(self, price: Amounts) -> None:
        for unit, amount in price.items():
            self.left[unit] -= amount


def affordable(budget: Amounts, charges: Mapping[str, Charge], members: Sequence[Member], times: Times) -> set[str]:
    """Return the ids of the runs that may go on.

    New ones are taken in order, up to the first that does not fit. Those that have begun may finish.
    """
    allowance = Allowance.of(budget, charges.values())
    allowed: set[str] = set()
    under_way = [charge for charge in charges.values() if charge.is_under_way]
    if allowance.left["gpu_hours"] <= 0 and len(under_way) > 1:  # together, they would overshoot by more than one run
        return allowed
    expected = _expected_hours(charges.values(), times) if "gpu_hours" in budget else lambda *_: 0.0
    for charge in under_way:
        to_come = (
            expected(charge.work._replace(share=1.0), Resources.model_construct(**charge.resources))
            - charge.work.gpu_hours
        )
        allowance.take({"gpu_hours": max(0.0, to_come)})
    for member in members:
        is_new = member.run.id not in charges
        if not is_new and not charges[member.run.id].work.share:  # it failed at start-up, so all its cost is to come
            is_new = True
            allowance.take({"runs": -1})
        price = cost_of_all([Work(member.params, member.run.flops)] if is_new else [])
        if allowance.covers(price):
            allowed.add(member.run.id)
        allowance.take(price)  # even if it does not fit, so that no cheaper run passes it
        if is_new:
            allowance.take({"gpu_hours": expected(Work(member.params, member.run.flops), member.run.resources)})
    return allowed


def _largest_done(charges: Iterable[Charge]) -> Charge | None:
    done = (charge for charge in charges if charge.is_done)
    return max(done, key=lambda charge: (charge.flops, charge.work.gpu_hours), default=None)


def _expected_hours(charges: Iterable[Charge], times: Times) -> Callable[[Work, Resources], float]:
    """Until a run is done, one is taken to use its whole time limit. Without a limit, the first runs alone."""
    largest = _largest_done(charges)

    def expected(work: Work, resources: Resources) -> float:
        if resources.gpus == 0:
            return 0.0
        if hours := times.hours(work.params, work.flops, resources.gpus and resources.gpus * resources.nodes):
            return hours
        if largest:  # but the runs have no sizes
            return COSTS["flops"].of(work) * largest.work.gpu_hours / largest.flops
        seconds = parse_duration(resources.time) if resources.time else math.inf
        return (resources.gpus or 1) * resources.nodes * seconds / 3600

    return expected
