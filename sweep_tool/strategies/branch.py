"""`branch`: runs that differ only in budget share their training up to each one's cooldown.

The trunk is a chain of ordinary runs, each of which trains to one branching step and saves. A branched run keeps the
id that it would have if trained from scratch, because it gives the same result.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from sweep_tool.planning.plan import Plan
from sweep_tool.planning.run import Run
from sweep_tool.store.records import FINISHED, State
from sweep_tool.strategies.forks import Fork, checked_forks, find_fork
from sweep_tool.strategies.history import History
from sweep_tool.strategies.strategy import TRUNK, Expansion, Member, Request, Strategy, Traits, Wrapper


class _Branching(NamedTuple):
    leaf: Member
    fork: Fork


Family = list[_Branching]  # the runs that share one trunk, in the order in which they leave it


class Branch(Wrapper):
    def __init__(self, plan: Plan, inner: Strategy) -> None:
        super().__init__(plan, inner)
        self.forks = checked_forks(plan)

    @property
    def traits(self) -> Traits:
        inner = self.inner.traits
        return replace(inner, shares_training=True, columns=(*inner.columns, TRUNK))

    def expand(self, request: Request, history: History) -> Expansion:
        inner = self.inner.expand(request, history)
        families: dict[str, Family] = defaultdict(list)
        for leaf in inner.members:
            fork = self.forks.get(leaf.cell) or find_fork(self.plan.planner, leaf.cell, leaf.run)
            families[fork.start.id].append(_Branching(leaf, fork))
        members: list[Member] = []
        for family in families.values():
            family.sort(key=lambda each: each.fork.step)
            members += _along_trunk(family, request, history)
        return replace(inner, members=members)


def _along_trunk(family: Family, request: Request, history: History) -> Iterator[Member]:
    """Yield the family's runs, each after the piece of trunk that it needs, if that piece is new."""
    parent: Fork | None = None  # the furthest piece so far that can be continued from
    for leaf, fork in family:
        is_included = request.includes(leaf.group)
        is_unfinished = history.outcome(leaf.run).state not in FINISHED
        needs_trunk = is_included and is_unfinished and len(family) > 1  # a lone run has nobody to share with
        trunk_state = history.outcome(fork.trunk).state
        is_new_piece = fork.trunk.id != leaf.run.id and (parent is None or parent.step < fork.step)
        if is_included and is_new_piece and (needs_trunk or trunk_state != State.NEW):
            piece = _continuing(leaf, fork.trunk, parent, history)
            yield replace(piece, params=leaf.params | {TRUNK: fork.step}, is_trunk=True)
        # A piece that diverged, or whose checkpoint was removed, is passed over for an earlier one.
        is_usable = history.has_checkpoint(fork.trunk) or (needs_trunk and trunk_state not in FINISHED)
        if is_included:
            yield _continuing(leaf, leaf.run, fork if is_new_piece and is_usable else parent, history)
        if is_usable:
            parent = fork


def _continuing(leaf: Member, run: Run, parent: Fork | None, history: History) -> Member:
    """Make a member of `run`, which is the leaf's own or its piece of trunk, starting from `parent`."""
    all_steps, flops = leaf.run.trainer.steps, leaf.run.flops
    if all_steps and flops:
        first_step = parent.step if parent else 0
        flops *= ((run.trainer.steps or all_steps) - first_step) / all_steps
    run = run.model_copy(update={"parent": parent.trunk.id if parent else None, "flops": flops})
    is_ready = leaf.is_ready and (parent is None or history.has_checkpoint(parent.trunk))
    return replace(leaf, run=run, is_ready=is_ready)
