"""What `target` takes a point to cost, where that is not simply its FLOPs.

A point may have a shape and no size, since the trainer works that out and prints it. And under a budget of GPU-hours,
a point counts for the FLOPs that the largest run would do in the same time.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from sweep_tool.choose.history import History
from sweep_tool.choose.strategy import Member
from sweep_tool.choose.timing import times_of
from sweep_tool.costs import Work
from sweep_tool.laws.table.variables import usual_size
from sweep_tool.roles import Role
from sweep_tool.roles.guessing import resolve
from sweep_tool.target.candidates import Candidates

_USUAL_TOKENS_PER_PARAMETER = 20


class Prices:
    def __init__(self, candidates: Candidates, members: Iterable[Member], history: History) -> None:
        self.roles, self.are_reported = candidates.plan.roles, candidates.pool.has_reported_sizes
        budget = candidates.sweep.spec.budget
        is_in_hours = "gpu_hours" in budget and "flops" not in budget
        self.times = times_of(candidates.plan, history.ledger.charges.values() if is_in_hours else ())
        self.speed = max(((run.flops or 0.0, run.spent) for run in self.times.runs), default=None)
        self.reported: dict[float, float] = {}  # the log FLOPs of runs, by the log of their usual FLOPs
        for member in members if self.are_reported else ():
            if history.outcome(member.run).value is not None:
                values = history.metrics(member.run) | member.params
                roles = resolve({name: [value] for name, value in values.items()}, candidates.pool.options.declared)
                if flops := roles.flops(values):
                    self.reported[self._usual(member.params)] = np.log(flops)

    @property
    def are_unknown(self) -> bool:
        return self.are_reported and not self.reported

    def _usual(self, params: Mapping[str, Any]) -> float:
        size = usual_size(self.roles.amount(Role.WIDTH, params), self.roles.amount(Role.DEPTH, params))
        return float(np.log(6 * size * (self.roles.amount(Role.TOKENS, params) or _USUAL_TOKENS_PER_PARAMETER * size)))

    def of(self, work: Work) -> Work:
        if self.speed and (hours := self.times.hours(work.params, work.flops)):
            flops, spent = self.speed
            return work._replace(flops=hours * flops / spent)
        return self._by_shape(work)

    def _by_shape(self, work: Work) -> Work:
        """Take the cost of a usual transformer of its shape, corrected by what the finished runs have reported."""
        has_shape = any(self.roles.amount(role, work.params) for role in (Role.WIDTH, Role.DEPTH))
        if not (self.are_reported and has_shape):
            return work
        usual, known = self._usual(work.params), sorted(self.reported)
        correction = np.interp(usual, known, [self.reported[each] - each for each in known]) if known else 0.0
        return work._replace(flops=float(np.exp(usual + correction)))
