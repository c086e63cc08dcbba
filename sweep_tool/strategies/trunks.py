"""`branch` over the store: which trunks are still needed, and what each run continues from."""

from sweep_tool.planning.branching import Fork
from sweep_tool.planning.run import Run
from sweep_tool.store.files import names_in
from sweep_tool.store.records import FINISHED, State
from sweep_tool.strategies.expansion import Expansion, Member, Strategy


class Trunks(Strategy):
    def expand(self) -> Expansion:
        expansion = Expansion()
        for forks in self.plan.forks:
            parent: Fork | None = None
            for fork in forks:
                leaf, state = fork.leaf, self.read(fork.trunk.id).state
                needed = self.includes(leaf.run.id) and self.read(leaf.run.id).state not in FINISHED and len(forks) > 1
                is_new = fork.trunk.id != leaf.run.id and (parent is None or parent.step < fork.step)
                if is_new and self.includes(leaf.run.id) and (needed or state != State.NEW):
                    trunk = self._member(fork, fork.trunk, parent)
                    trunk.params, trunk.is_trunk = leaf.params | {"trunk": fork.step}, True
                    expansion.members.append(trunk)
                # A trunk that diverged, or whose checkpoint was removed, is passed over for an earlier one.
                usable = self._has_checkpoint(fork) or (needed and state not in FINISHED)
                if self.includes(leaf.run.id):
                    expansion.members.append(self._member(fork, leaf.run, fork if is_new and usable else parent))
                parent = fork if usable else parent
        return expansion

    def _has_checkpoint(self, fork: Fork) -> bool:
        return self.read(fork.trunk.id).state == State.DONE and bool(
            names_in(self.store.attempt(fork.trunk.id, 1).work)
        )

    def _member(self, fork: Fork, run: Run, parent: Fork | None) -> Member:
        whole, cost = fork.leaf.run.trainer.steps, fork.leaf.run.flops
        if whole and cost:
            cost *= ((run.trainer.steps or whole) - (parent.step if parent else 0)) / whole
        run = run.model_copy(update={"parent": parent and parent.trunk.id, "flops": cost})
        return Member(fork.leaf.params, run, fork.leaf.run.id, ready=parent is None or self._has_checkpoint(parent))
