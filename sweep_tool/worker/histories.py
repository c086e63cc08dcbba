"""What the store says of a sweep, and of each sweep before it in a chain: their results and their spending."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from sweep_tool.attempt.readings import Readings
from sweep_tool.planning.run import Run
from sweep_tool.store.ownership import Owner
from sweep_tool.store.records import State
from sweep_tool.store.runs import RunRecord
from sweep_tool.strategies.history import StoredHistory
from sweep_tool.strategies.registry import Design, load_design
from sweep_tool.sweepfile.project import AsLaunched
from sweep_tool.sweepfile.sweep import Sweep
from sweep_tool.worker.spending import Spending


class Histories:
    def __init__(self, sweep: Sweep, owner: Owner, locations: Callable[[], dict[str, str]]) -> None:
        self.owner = owner
        self.metric = sweep.spec.metric.name if sweep.spec.metric else None
        self.readings = Readings(owner.project.store, owner.name, self.metric, locations)
        self.root = sweep.root
        self._others: dict[Path, tuple[Design, Histories]] = {}  # the sweeps that `target.known` names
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
            charges=lambda: Spending(self.owner).charges(only_chosen=True),
            results_of=lambda file: self._results_of(file, read),
            parent=self.parent.look(read) if self.parent else None,
        )

    def _results_of(self, file: Path, read: Callable[[str], RunRecord]) -> list[dict[str, Any]]:
        if file not in self._others:
            design = load_design(file, snapshot=AsLaunched(self.root, {}))
            sweep, planner = design.plan.sweep, design.plan.planner
            owner = Owner(self.owner.project, sweep.name, sweep.relative_path)
            self._others[file] = design, Histories(sweep, owner, lambda: planner.locations)
        design, histories = self._others[file]
        history = histories.look(read)
        members = design.strategy.expand(replace(design.request(), wants_only_runs=True), history).members
        own = {each.run.id: each for each in members if not each.is_trunk and not each.run.sweep}
        return [
            history.metrics(each.run) | each.params | {"run_id": id}
            for id, each in own.items()
            if history.outcome(each.run).state == State.DONE
        ]
