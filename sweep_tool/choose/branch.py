"""`branch`: runs that differ only in budget share their training up to each one's cooldown.

The trunk is a chain of ordinary runs, each of which trains to one branching step and saves. A branched run keeps the
id that it would have if trained from scratch, because it gives the same result.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from sweep_tool.choose import needs
from sweep_tool.choose.history import TRUNK, UNDER_WAY, History
from sweep_tool.choose.strategy import Expansion, Member, Request, Strategy, Traits, Wrapper
from sweep_tool.errors import SweepError
from sweep_tool.names import flatten
from sweep_tool.planning.plan import Plan
from sweep_tool.planning.points import Planner
from sweep_tool.planning.run import Run, hashed_parts, run_id
from sweep_tool.spec.axes import Cell, parse_key
from sweep_tool.spec.language.expressions import Expression
from sweep_tool.spec.language.values import is_number, map_text, merge_values
from sweep_tool.store.records import FINISHED, State

# Where each run leaves its trunk, and which runs can share one.

_STEP = "${run.step}"


@dataclass(frozen=True)
class Fork:
    step: int  # where the run's cooldown begins
    trunk: Run  # trains up to that step, and saves
    start: Run  # the trunk cut to one step, whose id is equal for runs that train alike before their cooldowns


class Forks:
    """The forks of a sweep's runs, each worked out once."""

    def __init__(self, plan: Plan) -> None:
        """Raise SweepError unless points that differ only in budget can share a trunk."""
        self.planner, self.sweep = plan.planner, plan.sweep
        checked = _checked_forks(plan)
        self._by_run = {point.run.id: checked[point.cell] for point in plan.points}
        self._others: dict[str, list[Fork]] = {}
        lines: dict[str, list[Cell]] = defaultdict(list)  # the cells that share a trunk, whatever their free keys
        self._line_of: dict[Cell, list[Cell]] = {}
        for cell, fork in checked.items():
            own = self.sweep.without_free_keys(cell)
            lines[fork.start.id].append(own)
            self._line_of[own] = lines[fork.start.id]

    def of(self, cell: Cell, run: Run) -> Fork:
        if run.id not in self._by_run:
            self._by_run[run.id] = _find_fork(self.planner, cell, run)
        return self._by_run[run.id]

    def of_other_budgets(self, cell: Cell, run: Run) -> list[Fork]:
        """Return where the sweep's other budgets would leave this run's trunk, if they had its free keys."""
        if run.id not in self._others:
            own, fork = self.sweep.without_free_keys(cell), self.of(cell, run)
            free = tuple(setting for setting in cell if setting not in own)
            found = {}
            for other in self._line_of.get(own, ()):
                with suppress(SweepError):  # a point that has not been chosen must not stop one that has
                    point = self.planner.probe(other + free)
                    theirs = self.of(point.cell, point.run)
                    if theirs.start.id == fork.start.id and theirs.step != fork.step:
                        found[theirs.step] = theirs
            self._others[run.id] = list(found.values())
        return self._others[run.id]


def _trunk(run: Run, step: int) -> Run:
    def with_step(text: str) -> Any:
        return step if text == _STEP else text.replace(_STEP, str(step))

    assert run.trainer.branch
    args = merge_values(run.trainer.args, map_text(with_step, run.trainer.branch.trunk))
    trainer = run.trainer.model_copy(update={"args": args, "steps": step})
    counts = {name: count for name, count in run.counts.items() if name not in flatten(run.trainer.branch.trunk)}
    return run.model_copy(
        update={"id": run_id(trainer, run.resources, run.digests), "trainer": trainer, "metric": None, "counts": counts}
    )


def _find_fork(planner: Planner, cell: Cell, run: Run) -> Fork:
    """Work out where a run leaves its trunk. Raise SweepError if it cannot have one."""
    origin, branching = planner.sweep.file.origin("branch"), run.trainer.branch
    if branching is None:
        raise origin.error("this trainer does not say how its runs branch; set trainer.branch, or remove this")
    scope = planner.scope(cell)
    for condition in branching.requires:
        if not Expression(condition.rule, origin).evaluate(scope):
            raise origin.error(f"sharing a trunk would change the results: {condition.why}")
    step = Expression(branching.step, origin).evaluate(scope)
    if not (is_number(step) and int(step) == step and 0 < step <= (run.trainer.steps or step)):
        raise origin.error(f"the cooldown would begin at step {step!r}, which is not within the run")
    return Fork(int(step), trunk=_trunk(run, int(step)), start=_trunk(run, 1))


def _checked_forks(plan: Plan) -> dict[Cell, Fork]:
    origin, key = plan.sweep.file.origin("branch"), parse_key(plan.sweep.spec.branch or "")
    budget = ".".join(key)
    if not all(budget in point.params for point in plan.points):
        raise origin.error(f"'{budget}' is not a parameter of every point")
    forks = {}
    starts: dict[frozenset[Any], Run] = {}  # by the settings apart from the budget
    for point in plan.points:
        fork = forks[point.cell] = _find_fork(plan.planner, point.cell, point.run)
        other = starts.setdefault(frozenset(setting for setting in point.cell if setting.key != key), fork.start)
        if other.id != fork.start.id:
            names = ", ".join(_differences(fork.start, other))
            raise origin.error(
                f"sharing a trunk would change the results: {names} depends on {budget}; make it the same for all"
            )
    return forks


def _differences(first: Run, second: Run) -> list[str]:
    ours, theirs = (flatten(hashed_parts(run.trainer, run.resources, run.digests)) for run in (first, second))
    return sorted(name.removeprefix("args.") for name in {*ours, *theirs} if ours.get(name) != theirs.get(name))


# The main part.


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
