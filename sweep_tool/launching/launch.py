"""A launch from beginning to end. `sweep launch` and Python's `launch` both call this, each with its `Listener`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from sweep_tool.choose.registry import plan_of
from sweep_tool.errors import Problems, SweepError
from sweep_tool.launching.built_in import BuiltInRuns, twins
from sweep_tool.launching.checks import (
    cautions,
    check_budget,
    check_claims,
    check_inputs,
    check_plan,
    check_resources,
    check_trainers,
    reasons_for_no_runs,
)
from sweep_tool.launching.cost import LaunchCost, cost_of, is_costly
from sweep_tool.launching.rereading import mend_failures
from sweep_tool.launching.starting import Launched, start
from sweep_tool.launching.superseding import hand_over, note_on_unwanted, superseding
from sweep_tool.launching.versions import Outdated, accept_versions, find_outdated, set_aside, to_retrain
from sweep_tool.launching.waiting import watch
from sweep_tool.sites.executor import Executor
from sweep_tool.sites.registry import executor_for
from sweep_tool.spec.sweep import load_sweep
from sweep_tool.status.index import Index
from sweep_tool.status.opening import Query, view_ahead
from sweep_tool.status.rows import PlannedRow
from sweep_tool.status.view import View
from sweep_tool.store.launches import REACHED
from sweep_tool.store.records import FINISHED, State
from sweep_tool.watch.channels import check_notify
from sweep_tool.watch.notifier import start_notifier, wait_for


class Listener:
    """Hears of a launch as it goes. This one agrees to any cost and shows nothing."""

    def warn(self, warnings: list[str]) -> None:
        """Hear what is doubtful about the runs, before any starts."""

    def retrains(self, outdated: Outdated, query: Query) -> bool:
        """Say whether to train these runs again, or else to accept them. Raise SweepError to do neither."""
        raise SweepError(outdated.message(query))

    def agrees_to(self, cost: LaunchCost) -> bool:
        """Say whether to go ahead with a costly launch."""
        return True

    def started(self, launched: Launched) -> None:
        """Hear that the workers are on their way."""

    @contextmanager
    def watching(self, launched: Launched) -> Iterator[Callable[[View], None]]:
        """Surround the wait for the runs, and give a function to call with each new view of them."""
        yield lambda view: None


@dataclass(frozen=True, kw_only=True)
class LaunchResult:
    view: View
    launched: Launched | None = None  # None if nothing was started
    was_declined: bool = False
    has_waited: bool = False

    @property
    def states(self) -> set[State]:
        return {row.status.state for row in self.view.with_ancestors if not row.is_blocked}

    @property
    def is_complete(self) -> bool:
        """Whether the sweep has all its results, so that its law can be fitted."""
        return State.DONE in self.states and self.states <= FINISHED | {State.PRUNED}

    @property
    def went_wrong(self) -> bool:
        """Whether a run of the sweep has failed, or the launch has given up on runs that it wanted."""
        if self.was_declined or (self.launched and not self.has_waited):
            return False
        own = self.launched.ids if self.launched and self.launched.launch.closing_reason() != REACHED else set()
        rows = self.view.with_ancestors
        stranded = (row.id in own and row.status.state in (State.QUEUED, State.INTERRUPTED) for row in rows)
        lacks_checkpoint = (row.hold and row.hold.is_about_folder for row in self.view.chain)
        return State.FAILED in self.states or any(stranded) or any(lacks_checkpoint)


def launch(
    query: Query,
    listener: Listener,
    *,
    retry: bool = False,
    retrain: bool = False,
    limit: int | None = None,
    wait: bool | None = None,
) -> LaunchResult:
    """Start the runs that are not finished. Unless `wait` says, the executor decides whether to wait for them."""
    if limit is not None and limit < 1:
        raise SweepError("limit must be 1 or more")
    query, problems = replace(query, limit=limit), Problems()
    sweep = load_sweep(query.file, query.overrides, problems)
    index = Index(sweep)
    plan = plan_of(sweep, problems)
    check_plan(plan)

    view = view_ahead(plan, query, may_write=True)
    if mend_failures(view):
        view = view_ahead(plan, query, may_write=True)
    view = _of_one_version(view, query, listener, retrain=retrain)
    # A run that is queued may be an earlier launch's retry, which this one takes over.
    retries = retry or {row.id for row in view.chain if row.status.state == State.QUEUED}

    def with_runs_to_start(view: View) -> tuple[View, list[PlannedRow]]:
        rows, notes = view.to_start(retries=retries, limit=limit)
        return view.with_notes(*notes), rows

    view, rows = with_runs_to_start(view)
    # A choice may lead on to runs although it needs none itself, as when the run that confirms a target is finished.
    if not rows and (view.prediction or view.ancestors) and view.choices:
        _record_choices(view)
        view, rows = with_runs_to_start(view_ahead(plan, query, may_write=True, as_if_new=view.store.as_if_new))
    executor = executor_for(plan, view.store) if rows else None
    if executor and not _is_agreed(view, executor, rows, listener):
        return LaunchResult(view=view, was_declined=True)

    if view.store.as_if_new:
        set_aside(view, view.store.as_if_new)
    with superseding(view, query.file) as notes:
        if view.amendments or view.store.as_if_new:  # what was queued no longer counts against the budget
            view, rows = with_runs_to_start(view_ahead(plan, query, may_write=True))
        listener.warn(notes + note_on_unwanted(view, query.file))
        if not rows:
            view.survey.cancel_spare_jobs()
            _tell_news(view)
            return LaunchResult(view=view.with_notes(*reasons_for_no_runs(view)))
        executor = executor or executor_for(plan, view.store)
        waits = executor.is_attached if wait is None else wait
        launched = start(view, executor, rows, limit, waits=waits)
    hand_over(view, rows)
    index.keep_points(plan)
    listener.started(launched)
    return _wait_for(launched, listener) if waits else LaunchResult(view=view, launched=launched)


def _of_one_version(view: View, query: Query, listener: Listener, *, retrain: bool) -> View:
    """Settle what becomes of finished runs of another version. Those to be trained again look new in the result."""
    if not retrain and (outdated := find_outdated(view)):
        retrain = listener.retrains(outdated, query)
        if not retrain:
            accept_versions(view)
            return view_ahead(view.plan, query, may_write=True)
    while retrain and (ids := to_retrain(view)):  # without them, a strategy may turn to other old runs
        view = view_ahead(view.plan, query, may_write=True, as_if_new={*ids, *view.store.as_if_new})
    return view


def _wait_for(launched: Launched, listener: Listener) -> LaunchResult:
    with listener.watching(launched) as show:
        view = watch(launched, show)
    if (reason := launched.launch.closing_reason()) and all(row.status.reason != reason for row in view.rows):
        view = view.with_notes(reason)
    _tell_news(view)
    return LaunchResult(view=view, launched=launched, has_waited=True)


def _tell_news(view: View) -> None:
    """Send whatever `notify` still owes the user, as after a worker's crash."""
    if view.sweep.spec.notify:
        wait_for(start_notifier(view.store, view.sweep.path, view.sweep.overrides))


def _is_agreed(view: View, executor: Executor, rows: list[PlannedRow], listener: Listener) -> bool:
    """Raise SweepError if the runs cannot start. Otherwise warn of what is doubtful, and ask if they are costly."""
    problems = Problems()
    check_claims(view.plan, problems)
    built_in = BuiltInRuns(view, rows, has_own_environment=executor.has_own_environment)
    warnings = cautions(view, executor, rows) + twins(view, built_in.checked)
    warnings += check_resources(executor, rows, problems)
    built_in.check_data(problems)
    check_trainers(view, executor, rows, problems)
    check_inputs(view, rows, problems)
    check_budget(view, executor, rows, problems)
    check_notify(view.sweep, problems)
    problems.check()
    listener.warn(warnings)
    unstarted = [row for row in rows if not row.status.wanted]
    return not is_costly(view, unstarted) or listener.agrees_to(cost_of(view, executor, unstarted))


def _record_choices(view: View) -> None:
    try:
        view.store.create()
        view.reader.record(view.choices)
    except OSError as error:
        raise SweepError(f"cannot write to {view.store.path}: {error}; nothing was started") from None
