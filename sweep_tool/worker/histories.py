"""What the store says of a sweep, and of each sweep before it in a chain: their results and their spending."""

from collections.abc import Callable

from sweep_tool.attempt.readings import Readings
from sweep_tool.planning.run import Run
from sweep_tool.store.kinship import Owner
from sweep_tool.store.runs import RunRecord
from sweep_tool.strategies.history import StoredHistory
from sweep_tool.strategies.registry import Design
from sweep_tool.sweepfile.sweep import Sweep
from sweep_tool.worker.budget import Spending


class Histories:
    def __init__(self, sweep: Sweep, owner: Owner, locations: Callable[[], dict[str, str]]) -> None:
        self.owner = owner
        self.metric = sweep.spec.metric.name if sweep.spec.metric else None
        self.readings = Readings(owner.project.store, owner.name, self.metric, locations)
        self.parent = None
        if sweep.parent:
            its_owner = Owner(owner.project, sweep.parent.name, sweep.parent.relative_path)
            self.parent = Histories(sweep.parent, its_owner, locations)

    def of(self, name: str | None) -> "Histories":
        """Return the ancestor of this name, or this sweep itself for None."""
        return self.parent.of(name) if self.parent and name not in (None, self.owner.name) else self

    def affordable(self, design: Design, runs: list[Run]) -> set[str]:
        """Return the ids of the runs that their own sweeps' budgets allow."""
        allowed: set[str] = set()
        for each in (design, *design.ancestors):
            name = None if each is design else each.plan.sweep.name
            its_runs = [run for run in runs if run.sweep == name]
            budget = each.plan.sweep.spec.budget
            if budget and its_runs and not each.strategy.traits.keeps_budget:
                allowed |= Spending(self.of(name).owner).affordable(budget, its_runs)
            else:
                allowed.update(run.id for run in its_runs)
        return allowed

    def look(self, read: Callable[[str], RunRecord]) -> StoredHistory:
        """Begin a new look at the store. `read` gives the stored record of a run's id."""
        return StoredHistory(
            self.owner.project.store,
            self.owner.name,
            read=lambda run: self.readings.of_run(run, read(run.id)),
            charges=Spending(self.owner).charges,
            parent=self.parent.look(read) if self.parent else None,
        )
