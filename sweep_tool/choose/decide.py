"""The one decision: which runs a sweep has now, which of them start, and what that means for its earlier launches.

The launcher, the workers, `status` and the notifier all call `decide`. It reads and writes nothing.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from sweep_tool.choose.budget import affordable
from sweep_tool.choose.history import History
from sweep_tool.choose.prediction import Prediction
from sweep_tool.choose.registry import strategy_of
from sweep_tool.choose.strategy import Choice, Member, Request
from sweep_tool.choose.superseding import Amendment, amendments
from sweep_tool.choose.timing import times_of
from sweep_tool.choose.versions import Versions
from sweep_tool.planning.plan import Plan
from sweep_tool.planning.run import Run
from sweep_tool.spec.axes import Cell
from sweep_tool.store.ledger import Ledger, Status
from sweep_tool.store.records import State
from sweep_tool.store.state import should_run


@dataclass(frozen=True, kw_only=True)
class Question:
    groups: Collection[str] | None = None  # if given, only these walks, studies or branches are wanted
    looks_ahead: bool = False  # whether to propose new runs and say which start, which is of no use to a mere status
    wants_only_runs: bool = False  # whether notes may be left out, as when another sweep reads the results
    is_narrowed: bool = False  # the user has selected some of its points, so the others are not unwanted
    retries: Collection[str] | Literal[True] = ()  # the failed or cancelled runs to try again, or all of them
    resumes_pruned: bool | None = None  # None leaves it to the plan
    limit: int | None = None
    # For a launch that is under way, which takes only runs that can start at once:
    has_wanted: Collection[str] | None = None
    dropped_groups: Collection[str] = ()


@dataclass(frozen=True, kw_only=True)
class Decision:
    members: Sequence[Member]  # every run that the sweep wants or has had, after those of its ancestors
    best: Mapping[Cell, Run]  # the run whose result stands for each point
    undecided: Mapping[Cell, State]  # running while the choice for a point goes on, or else why it stopped
    outdated: Collection[str]  # the finished runs that are of another version than others of their sweep
    notes: Sequence[str]
    choices: Sequence[Choice]  # to record, in order, before acting on the rest
    prediction: Prediction | None
    of_ancestors: Mapping[str, Prediction]
    to_start: Sequence[Member]  # one for each run, including those that are running already
    is_over_budget: bool  # so others are held back
    amendments: Sequence[Amendment]  # of earlier launches
    # For the sweep and each ancestor, the runs that the ledger lacked. If there are any, read them and decide again.
    unread: Sequence[Sequence[Run]]


def decide(plan: Plan, ledger: Ledger, question: Question) -> Decision:
    history = History(ledger)
    expansion = strategy_of(plan).expand(request_for(plan, question), history)
    unread = _unread(plan, history, expansion.members)
    outdated = _outdated(plan, history, expansion.members)
    if outdated and (plan.sweep.strategies or plan.parent):  # one answer rests on one version
        history = History(ledger, outdated)
        expansion = strategy_of(plan).expand(request_for(plan, question), history)
        unread = _unread(plan, history, expansion.members)
    to_start, is_over_budget = admit(plan, ledger, expansion.members if question.looks_ahead else [], question)
    return Decision(
        members=expansion.members,
        best=expansion.best,
        undecided=expansion.undecided,
        outdated=outdated,
        notes=expansion.notes,
        choices=expansion.choices,
        prediction=expansion.prediction,
        of_ancestors=expansion.of_ancestors,
        to_start=to_start,
        is_over_budget=is_over_budget,
        amendments=amendments(plan.sweep, ledger, is_narrowed=question.is_narrowed),
        unread=unread if any(unread) else (),
    )


def request_for(plan: Plan, question: Question) -> Request:
    return Request(
        cells=[plan.sweep.without_free_keys(point.cell) for point in plan.points],
        groups=question.groups,
        looks_ahead=question.looks_ahead,
        wants_only_runs=question.wants_only_runs,
    )


def _unread(plan: Plan, history: History | None, members: Sequence[Member]) -> list[list[Run]]:
    found = []
    for name in _names_in_chain(plan):
        assert history
        own = (member.run for member in members if member.run.sweep == name)
        found.append([*history.unread.values(), *(run for run in own if run.id in history.ledger.unread)])
        history = history.parent
    return found


def _outdated(plan: Plan, history: History | None, members: Sequence[Member]) -> set[str]:
    found = set()
    for name in _names_in_chain(plan):
        assert history
        own = [each.run for each in members if each.run.sweep == name and each.run.id in history.ledger.statuses]
        if len({tuple(ending.receipts or ending.code) for run in own if (ending := history.record(run).ending)}) > 1:
            versions = Versions(history.ledger.evidence, map(history.row, own))
            found |= {row.id for row in versions.rows if versions.unlike_the_standard(row)}
        history = history.parent
    return found


def _names_in_chain(plan: Plan) -> list[str | None]:
    """List what `Run.sweep` is for the sweep's own runs, and for those of each ancestor."""
    return [None, *(each.sweep.name for each in plan.ancestors)]


def status_of(plan: Plan, ledger: Ledger, run: Run) -> Status:
    """Return a run's status, as the sweep of the chain that it belongs to sees it."""
    return (ledger.of(_names_in_chain(plan).index(run.sweep)) if run.sweep else ledger).status(run.id)


def admit(plan: Plan, ledger: Ledger, members: Sequence[Member], question: Question) -> tuple[list[Member], bool]:
    """Return those of the members that are to start, and whether a budget holds others back."""
    prunes = strategy_of(plan).traits.prunes if question.resumes_pruned is None else not question.resumes_pruned
    limit = question.limit
    if question.has_wanted is not None:
        ready = (each for each in members if each.is_ready and each.group not in question.dropped_groups)
        members = [each for each in ready if each.run.id not in question.has_wanted]
        if question.groups is not None and not (plan.sweep.strategies or plan.parent):  # a grid expands them all
            members = [each for each in members if each.group in question.groups]
        limit = None if limit is None else max(0, limit - len(question.has_wanted))
    by_run = {member.run.id: member for member in members}.values()
    wanted = [each for each in by_run if _should_start(each, status_of(plan, ledger, each.run), question, prunes)]
    wanted = wanted[:limit]

    allowed: set[str] = set()
    for up, (each, name) in enumerate(zip([plan, *plan.ancestors], _names_in_chain(plan), strict=True)):
        own, budget = [member for member in wanted if member.run.sweep == name], each.sweep.spec.budget
        if budget and not strategy_of(each).traits.keeps_budget:
            allowed |= affordable(budget, charges := ledger.of(up).charges, own, times_of(each, charges.values()))
        else:
            allowed.update(member.run.id for member in own)
    return [member for member in wanted if member.run.id in allowed], len(allowed) < len(wanted)


def _should_start(member: Member, status: Status, question: Question, prunes: bool) -> bool:
    retry = question.retries is True or member.run.id in question.retries
    if status.record.is_unreadable:  # it may well be done
        return False
    if member.hold and member.hold.is_blocked and status.state == State.NEW:
        return False
    if status.record.cancelled and not retry:  # it may still be running, to save its checkpoint
        return False
    return should_run(status.state, retry=retry, prunes=prunes)
