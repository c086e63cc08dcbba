"""Asking a launch's strategy for more runs. Any worker may do it at any time, so no driver has to stay alive."""

from collections.abc import Collection

from sweep_tool.planning.plan import Plan, make_plan
from sweep_tool.store.launches import Entry, Launch
from sweep_tool.store.records import FINISHED, State
from sweep_tool.store.store import Store
from sweep_tool.strategies.expansion import UNDER_WAY, Expansion, Member
from sweep_tool.strategies.searching import Searching
from sweep_tool.strategies.trunks import Trunks
from sweep_tool.strategies.tuning import Tuning
from sweep_tool.worker.budget import REACHED, Spending
from sweep_tool.worker.shapes import shape_of


def expand(
    plan: Plan, store: Store, only: Collection[str] | None = None, record: bool = False, preview: bool = False
) -> Expansion:
    spec = plan.sweep.spec
    if spec.search:
        return Searching(plan, store, only, record).expand(preview)
    if spec.tune or spec.branch:
        return (Tuning if spec.tune else Trunks)(plan, store, only, record).expand()
    return Expansion([Member(point.params, point.run) for point in plan.points])


class Steering:
    """Without a `plan`, the sweep is planned again from the launch's snapshot."""

    def __init__(self, store: Store, launch: Launch, plan: Plan | None = None) -> None:
        self.store = store
        self.launch = launch
        manifest, root = launch.manifest, store.path / launch.manifest.snapshot
        self.plan = plan or make_plan(root / manifest.file, manifest.overrides, root, manifest.locations)
        self.judged: dict[str, int] = {}

    def advance(self) -> bool:
        """Add a batch of the runs that the strategy is ready for. True if there were any."""
        manifest, spec = self.launch.manifest, self.plan.sweep.spec
        while self.launch.is_open():
            known = self.launch.wanted()
            members = expand(self.plan, self.store, manifest.groups, record=True).members
            fresh = {
                each.run.id: each
                for each in members
                if each.ready and each.run.id not in known and self._is_wanted(each)
            }
            ids = list(fresh)[: None if manifest.limit is None else max(0, manifest.limit - len(known))]
            if spec.budget and ids:
                allowed = Spending(self.store, manifest.sweep).affordable(spec.budget, (fresh[id].run for id in ids))
                ids = [id for id in ids if id in allowed]
                if not ids and not any(self.store.read(id).state in UNDER_WAY for id in known):
                    self.launch.close(REACHED)
            if not ids:
                return False
            entries = [Entry(id, fresh[id].params, fresh[id].run.model_dump(exclude_defaults=True)) for id in ids]
            wanted = {id: (shape_of(fresh[id].run.resources), manifest.retries.get(id, 0)) for id in ids}
            if self.launch.add_batch(entries, wanted):
                return True
        return False

    def _is_wanted(self, member: Member) -> bool:
        state = self.store.read(member.run.id).state
        retried = member.run.id in self.launch.manifest.retries and state not in FINISHED
        return state in UNDER_WAY or retried or (state == State.PRUNED and not self.launch.manifest.prunes)

    def prunable(self, running: Collection[str]) -> list[str]:
        self.judged = {id: self.judged.get(id, -1) for id in running}
        return Searching(self.plan, self.store, self.launch.manifest.groups).prunable(self.judged)
