"""Asking a launch's strategy for more runs. Any worker may do it at any time, so no driver has to stay alive."""

from collections.abc import Collection
from dataclasses import replace

from sweep_tool.store.launches import Entry, Launch, Wish
from sweep_tool.store.ownership import Owner
from sweep_tool.store.state import should_run, state_of
from sweep_tool.store.store import Store
from sweep_tool.strategies.history import UNDER_WAY, History
from sweep_tool.strategies.registry import Design, load_design
from sweep_tool.strategies.strategy import Member
from sweep_tool.sweepfile.project import AsLaunched
from sweep_tool.worker.histories import Histories
from sweep_tool.worker.site import shape_of
from sweep_tool.worker.spending import REACHED


class Steering:
    def __init__(self, store: Store, launch: Launch, design: Design) -> None:
        self.store = store
        self.launch = launch
        self.manifest = launch.manifest
        self.design = design
        self.judged: dict[str, int] = {}
        self.histories = Histories(design.plan.sweep, Owner.of(store, launch), lambda: self.manifest.locations)

    @classmethod
    def from_snapshot(cls, store: Store, launch: Launch) -> "Steering":
        """Plan the sweep as it was launched, whatever has become of its file since."""
        manifest = launch.manifest
        root = store.path / manifest.snapshot
        snapshot = AsLaunched(root, launch.sweep_files())
        return cls(store, launch, load_design(root / manifest.file, manifest.overrides, snapshot, manifest.locations))

    def advance(self) -> bool:
        """Add a batch of the runs that the strategy is ready for. Return True if there were any."""
        while self.launch.is_open() and not self.launch.is_superseded():
            members = self._next_batch()
            if not members:
                return False
            entries = [Entry(each.run.id, each.params, each.run.model_dump(exclude_defaults=True)) for each in members]
            wanted = {
                each.run.id: Wish(shape_of(each.run.resources), self.manifest.retries.get(each.run.id, 0))
                for each in members
            }
            if self.launch.add_batch(entries, wanted):  # otherwise another worker was quicker, so look again
                if self.launch.is_superseded():  # while the strategy was thinking
                    for id in wanted:
                        self.launch.drop(id)
                return True
        return False

    def _next_batch(self) -> list[Member]:
        known = self.launch.wanted()
        dropped = self.launch.dropped_groups()
        ready = (each for each in self._settled_members() if each.is_ready and each.group not in dropped)
        fresh = {each.run.id: each for each in ready if each.run.id not in known}
        members = [member for id, member in fresh.items() if self._should_run(id)]
        if self.manifest.limit is not None:
            members = members[: max(0, self.manifest.limit - len(known))]
        if not members:
            return []
        allowed = self.histories.affordable(self.design, [member.run for member in members])
        if not allowed and not any(state_of(self.store.read(id)).state in UNDER_WAY for id in known):
            self.launch.close(REACHED)
        return [member for member in members if member.run.id in allowed]

    def _settled_members(self) -> list[Member]:
        """Expand the sweep, and record the strategy's choices until it has no more to make."""
        request = self.design.request(self.manifest.groups, looks_ahead=True)
        while True:
            history = self.histories.look(self.store.read)
            expansion = self.design.strategy.expand(request, history)
            if not expansion.choices:
                return expansion.members
            history.record(expansion.choices)

    def _should_run(self, run_id: str) -> bool:
        state = state_of(self.store.read(run_id)).state
        return should_run(state, retry=run_id in self.manifest.retries, prunes=not self.launch.resumes_pruned_runs())

    def members(self, history: History) -> list[Member]:
        """Return the sweep's own runs so far, apart from trunks."""
        expansion = self.design.strategy.expand(replace(self.design.request(), wants_only_runs=True), history)
        return [each for each in expansion.members if not each.is_trunk and not each.run.sweep]

    def losers(self, running: Collection[str]) -> list[str]:
        """Return the ids of those running runs that the strategy wants stopped."""
        self.judged = {id: self.judged.get(id, -1) for id in running}
        history = self.histories.look(self.store.read)
        return self.design.strategy.losers(self.design.request(self.manifest.groups), history, self.judged)
