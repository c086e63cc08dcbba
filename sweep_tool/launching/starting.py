"""Starting a launch: writing down the runs that it wants, and starting workers for them."""

import os
from dataclasses import asdict, dataclass

from sweep_tool.choose.registry import strategy_of
from sweep_tool.choose.superseding import stop_rules_of
from sweep_tool.errors import SweepError
from sweep_tool.planning.plan import Plan
from sweep_tool.run.attempt.data import fingerprint_data
from sweep_tool.run.attempt.processes import process_id
from sweep_tool.run.site import shape_of
from sweep_tool.run.steering import Steering
from sweep_tool.sites.executor import Executor, NoRoom, Submitted
from sweep_tool.spec.secrets import copy_without_address, variables_in, without_address
from sweep_tool.status.rows import PlannedRow
from sweep_tool.status.view import View
from sweep_tool.store import upgrade
from sweep_tool.store.launches import Entry, Launch, Manifest, Terms, Wish
from sweep_tool.store.ownership import marks_of
from sweep_tool.store.records import State
from sweep_tool.store.snapshot import take_snapshot
from sweep_tool.store.store import FORMAT
from sweep_tool.version import __version__


@dataclass(frozen=True, kw_only=True)
class Launched:
    view: View
    executor: Executor
    launch: Launch
    rows: list[PlannedRow]  # that it wanted at first
    ids: set[str]  # of the runs that it has wanted so far; a strategy adds to them
    submitted: Submitted


def start(view: View, executor: Executor, rows: list[PlannedRow], limit: int | None, *, waits: bool) -> Launched:
    view.store.create()
    for earlier in view.survey.launches:
        if not view.survey.has_workers(earlier):  # its runs would otherwise start now, unasked
            earlier.close()
    try:
        launch = _write(view, executor, rows, limit)
    except OSError as error:
        raise SweepError(f"cannot write the launch to {view.store.path}: {error}; nothing was started") from None
    try:
        submitted = executor.submit(launch)
    except KeyboardInterrupt:
        launch.stop()
        raise
    except NoRoom as error:
        if not waits:
            launch.close()
            remedy = "launch again when some have ended, or add --wait, which waits for room"
            raise SweepError(f"{error}, so nothing was started; {remedy}") from None
        submitted = Submitted(notes=[f"{error}; waiting for room"], lacks_room=True)
    except (SweepError, OSError) as error:
        launch.close()
        raise SweepError(f"{error}; nothing was started") from None
    launch.note_submitted()
    ids = {row.id for row in rows}
    return Launched(view=view, executor=executor, launch=launch, rows=rows, ids=ids, submitted=submitted)


def _write(view: View, executor: Executor, rows: list[PlannedRow], limit: int | None) -> Launch:
    store, sweep, planner = view.store, view.sweep, view.plan.planner
    chain = [sweep, *sweep.ancestors]
    read = sorted(planner.files.paths)
    store.snapshots.mkdir(exist_ok=True)
    upgrade.remove_stray_links(store.all_launches(), store.path)
    snapshot = take_snapshot(sweep.root, store.snapshots, read, [each.path for each in chain], copy_without_address)
    for ancestor in sweep.ancestors:
        store.note_descendant(ancestor.name, sweep.name)
    launch = store.new_launch(view.name)
    launch.path.mkdir(parents=True)
    launch.keep_sweep_files({each.relative_path: without_address(each.file.text) for each in chain})
    retries = {row.id: row.status.record.attempts for row in rows if _is_retry(row)}
    frozen = store.frozen(str(snapshot.path.relative_to(store.path)))
    frozen.linker(sweep.root).link_files([*read, *(path for each in chain for path in each.known_paths)])
    fingerprint_data([row.run for row in rows], planner.locations, frozen, store)
    for row in rows:
        if row.status.record.attempts or row.status.record.cancelled:
            store.mark_active(row.id)
        if row.status.record.cancelled:
            _withdraw_cancel(view, row)
    terms = _terms(view.plan)
    manifest = Manifest(
        format=FORMAT,
        sweep=view.name,
        file=view.owner.file,
        overrides=list(sweep.overrides),
        executor=executor.settings.model_dump(),
        pool=executor.pool,
        locations=planner.locations,
        snapshot=str(snapshot.path.relative_to(store.path)),
        code=snapshot.code,
        launcher=process_id(),
        user=os.getuid(),
        commit=snapshot.commit,
        version=__version__,
        project_marks=marks_of(sweep.root),
        linked_code=snapshot.linked_code,
        devices=list(executor.devices),
        gpu_hours=terms.gpu_hours,
        keeps_budget=terms.keeps_budget,
        ancestors={each.sweep.name: _terms(each)._asdict() for each in view.plan.ancestors},
        mirrors=bool(sweep.spec.wandb),
        notifies=bool(sweep.spec.notify),
        secret_variables=[name for each in chain if each.spec.notify for name in variables_in(each.spec.notify.url)],
        stop=asdict(stop_rules_of(sweep)),
        prunes=view.traits.prunes,
        limit=limit,
    )
    if sweep.is_steered:
        manifest.steered, manifest.groups, manifest.retries = True, view.groups, retries
        manifest.shapes = _shapes_to_come(view.plan)
        launch.publish(manifest)
        Steering(store, launch, view.plan).advance()
    else:
        wanted = {row.id: Wish(shape_of(row.run.resources), retries.get(row.id, 0)) for row in rows}
        entries = (
            Entry(row.id, row.params, row.run.model_dump(exclude_defaults=True) if row.id in wanted else {})
            for row in view.planned
        )
        launch.add_batch(entries, wanted)
        launch.publish(manifest)
    return launch


def _shapes_to_come(plan: Plan) -> list[str]:
    chain = [plan, *plan.ancestors]
    shapes = {shape_of(point.run.resources) for each in chain for point in each.points}
    return sorted(shapes.union(*(strategy_of(each).traits.shapes for each in chain)))


def _terms(plan: Plan) -> Terms:
    sweep = plan.sweep
    return Terms(sweep.relative_path, sweep.spec.budget.get("gpu_hours"), strategy_of(plan).traits.keeps_budget)


def _is_retry(row: PlannedRow) -> bool:
    """Say whether the launch overrides how the run's last attempt ended, or will end.

    A queued run may be another launch's retry, and a cancelled one may still be saving. An attempt whose worker was
    lost has no ending yet, and may turn out to be one loss too many.
    """
    state, record = row.status.state, row.status.record
    was_lost = state == State.INTERRUPTED and record.claim is not None
    return record.cancelled or was_lost or state in (State.FAILED, State.CANCELLED, State.QUEUED)


def _withdraw_cancel(view: View, row: PlannedRow) -> None:
    for earlier, _ in view.survey.wanted.get(row.id, ()):
        earlier.drop(row.id)  # or that launch would start it, with the old code
    view.store.attempt(row.id, row.status.record.attempts).next().withdraw_cancel()
