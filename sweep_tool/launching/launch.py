"""Launching: write down what is wanted, and start workers for it."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import sweep_tool
from sweep_tool.attempt.invocation import search_path
from sweep_tool.attempt.processes import process_id
from sweep_tool.capture.tensorboard import require_tensorboard
from sweep_tool.errors import Problems, SweepError
from sweep_tool.executors.executor import Executor
from sweep_tool.executors.local.executor import LocalExecutor
from sweep_tool.executors.slurm.executor import SlurmExecutor
from sweep_tool.language.values import fill, placeholders
from sweep_tool.planning.run import Run
from sweep_tool.status.view import Row, View
from sweep_tool.store.launches import Entry, Launch, Manifest
from sweep_tool.store.records import FINISHED, State
from sweep_tool.store.snapshot import PROGRAMS, take_snapshot
from sweep_tool.store.store import FORMAT
from sweep_tool.sweepfile.schema import Slurm
from sweep_tool.worker.budget import REACHED, Spending
from sweep_tool.worker.shapes import shape_of
from sweep_tool.worker.steering import Steering


@dataclass
class Launched:
    launch: Launch
    executor: Executor
    ids: set[str]
    workers: int  # how many were started
    notes: list[str]


def executor_for(view: View) -> Executor:
    settings = view.plan.planner.executor
    if isinstance(settings, Slurm):
        return SlurmExecutor(settings, view.store, view.name, view.plan.planner.locations)
    return LocalExecutor(settings, view.store, view.name)


def _prunes(view: View) -> bool:
    return bool(view.sweep.spec.search and view.sweep.spec.search.pruner)


def to_start(view: View, retry: bool = False, limit: int | None = None) -> list[Row]:
    """One row for each run that a launch would want now, including those that are running already."""
    left = {*FINISHED, *(() if retry else (State.FAILED, State.CANCELLED)), *[State.PRUNED] * _prunes(view)}
    wanted = (row for row in view.rows if row.run and row.status.state not in left)
    rows = list({row.id: row for row in wanted if retry or not row.status.record.cancelled}.values())[:limit]
    if budget := view.sweep.spec.budget:
        allowed = Spending(view.store, view.name).affordable(budget, (row.run for row in rows if row.run))
        view.notes += [REACHED] * (len(allowed) < len(rows))
        rows = [row for row in rows if row.id in allowed]
    return rows


def check(view: View, rows: list[Row], executor: bool = True) -> list[str]:
    """Raise if these runs could not start from here. Returns warnings."""
    runs = [row.run for row in rows if row.run]
    if not runs:
        return []
    problems = Problems()
    warnings: list[str] = []
    with problems.collect():
        warnings = executor_for(view).check(list({run.resources: None for run in runs})) if executor else []
    settings = view.plan.planner.executor
    prepared = isinstance(settings, Slurm) and bool(settings.setup or settings.prefix)  # it has its own environment
    for run in {(*run.trainer.command, run.trainer.metrics.tensorboard): run for run in runs}.values():
        with problems.collect():
            _check_trainer(run, view.plan.planner.locations, prepared)
    problems.check()
    return warnings


def _check_trainer(run: Run, locations: dict[str, str], prepared: bool) -> None:
    root = Path(locations["root"])
    program, *rest = (fill(word, locations) for word in run.trainer.command)
    path = fill(str(run.trainer.env.get("PATH") or search_path(locations["python"])), locations)
    unknowable = prepared or "${" in program or (program.endswith(".py") and run.trainer.launcher.kind == "torchrun")
    if not (unknowable or shutil.which(root / program if "/" in program else program, path=path)):
        raise SweepError(f"trainer.command: '{program}' is not an executable file or a program on PATH")
    scripts = [word for word in rest[:2] if os.path.splitext(word)[1] in PROGRAMS and " " not in os.path.basename(word)]
    for script in scripts if "-c" not in rest else ():
        if "${" not in script and not (root / script).exists() and not (prepared and os.path.isabs(script)):
            names = [name for word in run.trainer.command for name in placeholders(word) if name.startswith("paths.")]
            remedy = f"set {names[0]}" if names else f"relative paths start at {root}"
            raise SweepError(f"trainer.command: {root / script} does not exist; {remedy}")
    for folder in str(run.trainer.env.get("PYTHONPATH", "")).split(os.pathsep):
        if folder.startswith("${paths.") and not (prepared or os.path.exists(fill(folder, locations))):
            raise SweepError(
                f"trainer.env.PYTHONPATH: {fill(folder, locations)} does not exist; set {placeholders(folder)[0]}"
            )
    if run.trainer.metrics.tensorboard:
        require_tensorboard()


def start(view: View, rows: list[Row], limit: int | None = None) -> Launched:
    executor = executor_for(view)
    view.store.create()
    for earlier in view.survey.launches:  # its runs would otherwise start now, unasked
        if not view.survey.has_workers(earlier):
            earlier.close()
    try:
        launch = _write(view, rows, executor, limit)
    except OSError as error:
        raise SweepError(f"cannot write the launch to {view.store.path}: {error}; nothing was started") from None
    try:
        workers, notes = executor.top_up(launch)
    except KeyboardInterrupt:
        launch.stop()
        raise
    except (SweepError, OSError) as error:
        launch.close()
        raise SweepError(f"{error}; nothing was started") from None
    with suppress(OSError):
        (launch.path / "staffed").touch()
    view.index.keep_points(view.plan)
    return Launched(launch, executor, {row.id for row in rows}, workers, notes)


def _write(view: View, rows: list[Row], executor: Executor, limit: int | None) -> Launch:
    store, sweep, planner = view.store, view.sweep, view.plan.planner
    snapshot = take_snapshot(sweep.root, store.snapshots, [sweep.path, *planner.files.digests, *planner.files.texts])
    launch = store.new_launch(view.name)
    launch.path.mkdir(parents=True)
    retries = {
        row.id: row.status.record.attempts
        for row in rows
        if row.status.state in (State.FAILED, State.CANCELLED, State.QUEUED)
    }
    for row in rows:
        if row.status.record.cancelled:
            retries[row.id] = row.status.record.attempts  # it may still be saving
            for earlier, _ in view.survey.wanted.get(row.id, ()):
                earlier.drop(row.id)  # or that launch would start it, with the old code
            store.attempt(row.id, row.status.record.attempts + 1).withdraw_cancel()
    if not sweep.is_steered:
        wanted = {row.id: (shape_of(row.run.resources), retries.get(row.id, 0)) for row in rows if row.run}
        runs = (
            (row, row.run.model_dump(exclude_defaults=True) if row.run and row.id in wanted else {})
            for row in view.rows
        )
        launch.add_batch((Entry(row.id, row.params, run) for row, run in runs), wanted)
    launch.publish(
        Manifest(
            format=FORMAT,
            sweep=view.name,
            file=os.path.relpath(sweep.path, sweep.root),
            overrides=list(sweep.overrides),
            executor=planner.executor.model_dump(),
            pool=executor.pool,
            locations=planner.locations,
            snapshot=str(snapshot.path.relative_to(store.path)),
            code=snapshot.code,
            launcher=process_id(),
            commit=snapshot.commit,
            version=sweep_tool.__version__,
            devices=executor.devices,
            gpu_hours=sweep.spec.budget.gpu_hours if sweep.spec.budget else None,
            mirrors=bool(sweep.spec.wandb),
            steered=sweep.is_steered,
            prunes=_prunes(view),
            groups=view.groups if sweep.is_steered else None,
            limit=limit,
            retries=retries if sweep.is_steered else {},
        )
    )
    if sweep.is_steered:
        Steering(store, launch, view.plan).advance()
    return launch
