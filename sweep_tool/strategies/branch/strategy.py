"""`branch`: runs that differ only in budget share their training up to each one's cooldown.

The trunk is a chain of ordinary runs, each of which trains to one branching step and saves. A branched run keeps the
id that it would have if trained from scratch, because it gives the same result.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from sweep_tool.planning.plan import Plan
from sweep_tool.planning.run import Run
from sweep_tool.store.records import FINISHED, State
from sweep_tool.strategies import needs
from sweep_tool.strategies.branch.forks import Fork, Forks
from sweep_tool.strategies.history import TRUNK, UNDER_WAY, History
from sweep_tool.strategies.strategy import Expansion, Member, Request, Strategy, Traits, Wrapper


class _Stop(NamedTuple):
    """A step at which the trunk may save."""

    fork: Fork
    leaf: Member  # the run for whose sake it would
    is_needed: bool
    is_passed: bool = False  # the leaf goes on along the trunk; else it leaves here


Family = list[_Stop]  # of one trunk, in order


class Branch(Wrapper):
    def __init__(self, plan: Plan, inner: Strategy) -> None:
        super().__init__(plan, inner)
        self.forks = Forks(plan)
        self.inner_chooses = len(plan.sweep.strategies) > 1  # so more runs may come that want the same trunk

    @property
    def traits(self) -> Traits:
        inner = self.inner.traits
        return replace(inner, shares_training=True, columns=(*inner.columns, TRUNK))

    def expand(self, request: Request, history: History) -> Expansion:
        """The inner strategy must not wait for a run whose trunk has failed, so it is asked again if there are any."""
        request = replace(request, price=partial(self._price, history))
        blocked: dict[str, State] = {}
        while True:
            inner = self.inner.expand(request, history.assuming(blocked))
            members = [
                member
                for family in self._families(inner.members, request, history)
                for member in _along_trunk(family, request, history)
            ]
            found = needs.blocked(members, history)
            if not self.inner_chooses or found.keys() <= blocked.keys():
                return replace(inner, members=members)
            blocked |= found

    def _families(self, leaves: list[Member], request: Request, history: History) -> Iterator[Family]:
        by_trunk: dict[str, list[Member]] = defaultdict(list)
        for leaf in leaves:
            by_trunk[self.forks.of(leaf.cell, leaf.run).start.id].append(leaf)
        for sharing in by_trunk.values():
            family = []
            for leaf in sharing:
                is_waiting = request.includes(leaf.group) and history.outcome(leaf.run).state not in FINISHED
                others = self.forks.of_other_budgets(leaf.cell, leaf.run) if self.inner_chooses else []
                is_needed = is_waiting and (len(sharing) > 1 or bool(others))  # a lone run has nobody to share with
                fork = self.forks.of(leaf.cell, leaf.run)
                family.append(_Stop(fork, leaf, is_needed))
                family += _on_the_way(leaf, fork, others, history, is_needed=is_needed)
            # A piece belongs to the first stop at its step, which must be one that can start if any can.
            yield sorted(family, key=lambda stop: (stop.fork.step, not stop.is_needed, not stop.leaf.is_ready))

    def _price(self, history: History, leaf: Member) -> float:
        """Return what a run still costs, given the pieces of its trunk that are trained or paid for."""
        flops, steps, charges = leaf.run.flops or 1.0, leaf.run.trainer.steps, history.ledger.charges
        if not (steps and charges):
            return flops
        own = self.forks.of(leaf.cell, leaf.run)
        reached = [
            fork.step
            for fork in (own, *self.forks.of_other_budgets(leaf.cell, leaf.run))
            if fork.step <= own.step and _is_paid_for(fork.trunk, history)
        ]
        return flops * (1 - max(reached, default=0) / steps)


def _is_paid_for(piece: Run, history: History) -> bool:
    if history.outcome(piece).state in UNDER_WAY:
        return piece.id in history.ledger.charges
    return history.has_checkpoint(piece)


def _on_the_way(leaf: Member, own: Fork, others: list[Fork], history: History, *, is_needed: bool) -> Iterator[_Stop]:
    """Yield a stop at each shorter budget. It may be chosen later, and must not have to train those steps again."""
    is_needed = is_needed and not history.has_checkpoint(own.trunk)
    for fork in sorted(others, key=lambda fork: -fork.step):
        if fork.step < own.step:
            yield _Stop(fork, leaf, is_needed, is_passed=True)
            is_needed = is_needed and not history.has_checkpoint(fork.trunk)


def _along_trunk(family: Family, request: Request, history: History) -> Iterator[Member]:
    """Yield the family's runs, each after the piece of trunk that it needs, if that piece is new."""
    parent: Fork | None = None  # the furthest piece so far that can be continued from
    shown: set[int] = set()  # the steps of the pieces that have been yielded
    has_diverged = False  # so later pieces would too
    for fork, leaf, is_needed, is_passed in family:
        is_included = request.includes(leaf.group)
        is_needed = is_needed and not has_diverged
        trunk_state = history.outcome(fork.trunk).state
        is_new_piece = fork.trunk.id != leaf.run.id and (parent is None or parent.step < fork.step)
        if is_included and is_new_piece and fork.step not in shown and (is_needed or trunk_state != State.NEW):
            shown.add(fork.step)
            piece = _continuing(leaf, fork.trunk, parent, history)
            yield replace(piece, params=leaf.params | {TRUNK: fork.step}, is_trunk=True)
        # A piece that diverged, or whose checkpoint was removed, is passed over for an earlier one.
        is_usable = history.has_checkpoint(fork.trunk) or (is_needed and trunk_state not in FINISHED)
        if is_included and not is_passed:
            yield _continuing(leaf, leaf.run, fork if is_new_piece and is_usable else parent, history)
        if is_usable:
            parent = fork
        has_diverged = has_diverged or trunk_state == State.DIVERGED


def _continuing(leaf: Member, run: Run, parent: Fork | None, history: History) -> Member:
    """Make a member of `run`, which is the leaf's own or its piece of trunk, starting from `parent`."""
    all_steps, flops = leaf.run.trainer.steps, leaf.run.flops
    if all_steps and flops:
        first_step = parent.step if parent else 0
        flops *= ((run.trainer.steps or all_steps) - first_step) / all_steps
    trunk = parent.trunk.id if parent else None
    changes = {"flops": flops, "is_outside_budget": leaf.run.is_outside_budget}
    run = run.model_copy(update=changes | {"parent": trunk, "needs": [*leaf.run.needs, *filter(None, [trunk])]})
    is_ready = leaf.is_ready and (parent is None or history.has_checkpoint(parent.trunk))
    return replace(leaf, run=run, is_ready=is_ready)
