"""`from`: the parent sweep's runs come first, and each child starts once its own parent is done.

This is the outermost strategy. It asks the parent's strategy what that wants, with the parent's own history, so the
parent makes the same choices as if it were launched alone.
"""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, replace

from sweep_tool.choose import needs
from sweep_tool.choose.history import OF_PARENT, UNDER_WAY, History
from sweep_tool.choose.strategy import Choice, Expansion, Hold, Member, Request, Strategy, Traits, Wrapper
from sweep_tool.planning.lineage import as_parent
from sweep_tool.planning.parent import RUN_ID, Parent, parent_in
from sweep_tool.planning.plan import Plan
from sweep_tool.spec.axes import Cell
from sweep_tool.spec.language.expressions import select
from sweep_tool.store.records import FINISHED, State

_ENDINGS = {State.FAILED: "failed", State.CANCELLED: "was cancelled", State.PRUNED: "was pruned"}


@dataclass(frozen=True)
class _Settled:
    """A point of the parent whose run is known."""

    parent: Parent
    member: Member
    hold: Hold | None  # what keeps its children from starting


class Chain(Wrapper):
    def __init__(self, plan: Plan, inner: Strategy, parent_plan: Plan, parent: Strategy) -> None:
        super().__init__(plan, inner)
        self.parent_plan, self.parent = parent_plan, parent
        self.parent_name = parent_plan.sweep.name
        self.reads_folder = any(point.run.needs for point in plan.points)
        self._chosen: dict[tuple[Parent, str], Parent] = {}  # kept, so that the inner strategies know a cell again

    @property
    def traits(self) -> Traits:
        inner, parent = self.inner.traits, self.parent.traits
        outlook = inner.outlook or (f"as {self.parent_name} settles on its runs" if parent.outlook else "")
        return replace(inner, prunes=inner.prunes or parent.prunes, outlook=outlook)

    def expand(self, request: Request, history: History) -> Expansion:
        asked = self._for_parent(request)
        above = self.parent.expand(asked, history.of_parent())
        settled = self._settle(request, above, history.of_parent())
        expansion = self._children(request, settled, history)
        for cell in request.cells:
            if (state := above.undecided.get(_parent(cell).cell)) is not None:
                expansion.undecided[cell] = state
        if request.groups is not None:
            needed = {member.params[RUN_ID] for member in expansion.members}
            groups = {each.member.group for each in settled.values() if each.parent.value in needed}
            above = self.parent.expand(replace(asked, groups=groups), history.of_parent())
            above.members = [member for member in above.members if member.run.sweep or member.group in groups]
        expansion.members[:0] = map(self._as_ancestor, above.members)
        expansion.choices[:0] = (Choice(OF_PARENT + name, text) for name, text in above.choices)
        expansion.notes[:0] = (f"{self.parent_name}: {note}" for note in above.notes)
        expansion.of_ancestors = above.of_ancestors | ({self.parent_name: above.prediction} if above.prediction else {})
        return expansion

    def _for_parent(self, request: Request) -> Request:
        cells = dict.fromkeys(_parent(cell).cell for cell in request.cells)
        return Request(cells=list(cells), looks_ahead=request.looks_ahead)

    def _as_ancestor(self, member: Member) -> Member:
        if member.run.sweep:
            return member
        return replace(member, run=member.run.model_copy(update={"sweep": self.parent_name}))

    def _settle(self, request: Request, above: Expansion, history: History) -> dict[Parent, _Settled]:
        """Find the run that stands for each of the plan's parents, where there is one yet and it meets `from.where`."""
        by_run: dict[str, list[Member]] = defaultdict(list)
        for member in above.members:
            by_run[member.run.id].append(member)
        blocked = needs.blocked((member for member in above.members if not member.run.sweep), history)
        settled = {}
        for planned in dict.fromkeys(map(_parent, request.cells)):
            run = above.best.get(planned.cell)
            for member in by_run[run.id] if run else ():  # several points may share the run
                if self._as_planned(member.cell) == planned.cell:
                    hold = _hold(member, blocked, history)
                    if hold and hold.is_about_folder and not self.reads_folder:
                        hold = None
                    settled[planned] = _Settled(self._actual(planned, member), member, hold)
        return self._meeting_rules(settled, history)

    def _as_planned(self, cell: Cell) -> Cell:
        """Return the cell of the parent's plan from which its strategies made this one."""
        cell = self.parent_plan.sweep.without_free_keys(cell)
        grandparent = parent_in(cell)
        return (grandparent.planned, *cell[1:]) if grandparent and grandparent.planned else cell

    def _actual(self, planned: Parent, member: Member) -> Parent:
        """Return the parent with the values that its strategies chose. The plan has it at their first values."""
        if not planned.unsettled and planned.value == member.run.id:
            return planned
        if (planned, member.run.id) not in self._chosen:
            planner = self.parent_plan.planner
            actual = as_parent(self.plan.sweep, planner, planner.probe(member.cell))
            self._chosen[planned, member.run.id] = replace(actual, planned=planned)
        return self._chosen[planned, member.run.id]

    def _meeting_rules(self, settled: dict[Parent, _Settled], history: History) -> dict[Parent, _Settled]:
        """Apply `from.where` again, now with results. A parent without any is kept until it has some."""
        sweep, metric = self.plan.sweep, self.parent_plan.sweep.spec.metric
        assert sweep.spec.parent
        if not sweep.spec.parent.where:
            return settled
        columns = dict.fromkeys(name for point in self.parent_plan.points for name in point.params)
        outcomes = {planned: history.outcome(each.member.run) for planned, each in settled.items()}
        ended = [planned for planned, outcome in outcomes.items() if outcome.state in FINISHED and not outcome.is_held]
        rows = []
        for planned in ended:
            parent, (state, value, _) = settled[planned].parent, outcomes[planned]
            results = {"run_id": parent.value, "state": state.value, "best": True}
            rows.append({**({metric.name: value} if metric else {}), **columns, **parent.params, **results})
        holds = select(rows, sweep.spec.parent.where, sweep.file.origin("from", "where"))
        refused = {planned for planned, keep in zip(ended, holds, strict=True) if not keep}
        return {planned: each for planned, each in settled.items() if planned not in refused}

    def _children(self, request: Request, settled: dict[Parent, _Settled], history: History) -> Expansion:
        """Expand the children. Those that are held are only previewed, so that no other waits to learn from them."""
        planned_as = self._actual_cells(request, settled)
        holds = {each.parent: each.hold for each in settled.values()}
        free = [cell for cell in planned_as if not holds[_parent(cell)]]
        held = [cell for cell in planned_as if holds[_parent(cell)]]
        expansion = self.inner.expand(replace(request, cells=free), history)
        preview = self.inner.expand(replace(request, cells=held, looks_ahead=False), history)
        place = {each.parent: number for number, each in enumerate(settled.values())}
        members = [*expansion.members, *preview.members]
        members = [_held(member, holds[_parent(member.cell)], history) for member in members]
        members.sort(key=lambda member: place[_parent(member.cell)])
        return Expansion(
            members=[member for member in members if request.includes(member.group)],
            notes=list(dict.fromkeys([*expansion.notes, *preview.notes])),
            choices=expansion.choices,
            best={planned_as[cell]: run for cell, run in (expansion.best | preview.best).items()},
            undecided={planned_as[cell]: why for cell, why in (expansion.undecided | preview.undecided).items()},
        )

    def _actual_cells(self, request: Request, settled: dict[Parent, _Settled]) -> dict[Cell, Cell]:
        """Return the cells whose parents are known, each with the cell of the request that it stands for."""
        return {(settled[_parent(cell)].parent, *cell[1:]): cell for cell in request.cells if _parent(cell) in settled}

    def losers(self, request: Request, history: History, judged: dict[str, int]) -> list[str]:
        asked = self._for_parent(request)
        settled = self._settle(request, self.parent.expand(asked, history.of_parent()), history.of_parent())
        own = replace(request, cells=list(self._actual_cells(request, settled)))
        return self.parent.losers(asked, history.of_parent(), judged) + self.inner.losers(own, history, judged)


def _parent(cell: Cell) -> Parent:
    parent = parent_in(cell)
    assert parent
    return parent


def _hold(parent: Member, blocked: Container[str], history: History) -> Hold | None:
    """Say what keeps a run's children from starting, if anything does."""
    run, name = parent.run, f"its parent {parent.run.id[:8]}"
    state, _, is_held = history.outcome(run)
    if is_held:
        return Hold(f"{name} is held for a caveat; see `sweep status` of its sweep", is_blocked=True)
    if state == State.DONE:
        if run.id in history.ledger.saved:
            return None
        fate = "stayed behind when it was packed" if run.id in history.ledger.unpacked else "is gone"
        return Hold(f"the checkpoint of {name} {fate}", is_blocked=True, is_about_folder=True)
    if state == State.DIVERGED:
        return Hold(f"{name} diverged", is_blocked=True)
    if state not in UNDER_WAY:
        return Hold(f"{name} {_ENDINGS[state]}", is_blocked=True)
    if parent.hold and parent.hold.is_blocked:
        return Hold(f"{name} cannot start, because {parent.hold.reason}", is_blocked=True)
    if run.id in blocked:
        return Hold(f"{name} cannot start, because its trunk failed or was cancelled", is_blocked=True)
    return Hold(f"waits for {name}")


def _held(member: Member, hold: Hold | None, history: History) -> Member:
    if hold is None or history.outcome(member.run).state in FINISHED:
        return member
    return replace(member, is_ready=False, hold=hold)
