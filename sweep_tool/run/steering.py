"""Asking a launch's strategy for more runs. Any worker may do it at any time, so no driver has to stay alive."""

from collections.abc import Collection, Sequence

from sweep_tool.choose.decide import Question, request_for
from sweep_tool.choose.history import UNDER_WAY, History
from sweep_tool.choose.registry import make_plan, strategy_of
from sweep_tool.choose.strategy import Member
from sweep_tool.planning.plan import Plan
from sweep_tool.run.reader import LedgerReader
from sweep_tool.run.site import shape_of
from sweep_tool.spec.project import AsLaunched
from sweep_tool.store.launches import REACHED, Entry, Launch, Wish
from sweep_tool.store.ownership import Owner
from sweep_tool.store.state import state_of
from sweep_tool.store.store import Store


class Steering:
    def __init__(self, store: Store, launch: Launch, plan: Plan) -> None:
        self.store, self.launch, self.manifest, self.plan = store, launch, launch.manifest, plan
        self.reader = LedgerReader(plan.sweep, Owner.of(store, launch), lambda: plan, is_strict=True)
        self.judged: dict[str, int] = {}

    @classmethod
    def from_snapshot(cls, store: Store, launch: Launch) -> "Steering":
        """Plan the sweep as it was launched, whatever has become of its file since."""
        manifest = launch.manifest
        root = store.path / manifest.snapshot
        snapshot = AsLaunched(root, launch.sweep_files(is_strict=True))
        return cls(store, launch, make_plan(root / manifest.file, manifest.overrides, snapshot, manifest.locations))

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

    def _next_batch(self) -> Sequence[Member]:
        """Decide, and record the strategy's choices, until it has no more to make."""
        while True:
            known = set(self.launch.wanted())
            question = Question(
                groups=self.manifest.groups,
                looks_ahead=True,
                retries=self.manifest.retries,
                resumes_pruned=self.launch.resumes_pruned_runs(),
                limit=self.manifest.limit,
                has_wanted=known,
                dropped_groups=self.launch.dropped_groups(),
            )
            _, decision = self.reader.decide(question)
            if not decision.choices:
                break
            self.reader.record(decision.choices)
        is_stuck = decision.is_over_budget and not decision.to_start
        if is_stuck and not any(state_of(self.store.read(id)).state in UNDER_WAY for id in known):
            self.launch.close(REACHED)
        return decision.to_start

    def losers(self, running: Collection[str]) -> list[str]:
        """Return the ids of those running runs that the strategy wants stopped."""
        self.judged = {id: self.judged.get(id, -1) for id in running}
        question = Question(groups=self.manifest.groups, wants_only_runs=True)
        ledger, decision = self.reader.decide(question, with_every_curve=True)
        history = History(ledger, decision.outdated)
        return strategy_of(self.plan).losers(request_for(self.plan, question), history, self.judged)
