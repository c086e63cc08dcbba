"""Launching: write down what is wanted, and start workers for it."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import sweep_tool
from sweep_tool.errors import Problems, SweepError
from sweep_tool.execution.backlog import shape_of
from sweep_tool.execution.executor import Executor
from sweep_tool.execution.invocation import search_path
from sweep_tool.execution.local import LocalExecutor
from sweep_tool.execution.processes import process_id
from sweep_tool.execution.slurm import SlurmExecutor
from sweep_tool.execution.tensorboard import require_tensorboard
from sweep_tool.execution.view import Row, View
from sweep_tool.planning.run import Run
from sweep_tool.planning.schema import Slurm
from sweep_tool.planning.values import fill, placeholders
from sweep_tool.store.launches import Entry, Launch, Manifest
from sweep_tool.store.records import FINISHED, State
from sweep_tool.store.snapshot import PROGRAMS, take_snapshot
from sweep_tool.store.store import FORMAT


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


def to_start(view: View, retry: bool = False, limit: int | None = None) -> list[Row]:
    """One row for each run that a launch would want, including those that are running already."""
    left = FINISHED if retry else FINISHED | {State.FAILED, State.CANCELLED}
    rows = {row.id: row for row in view.rows if row.run and row.status.state not in left}
    return list(rows.values())[:limit]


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


def start(view: View, rows: list[Row]) -> Launched:
    executor = executor_for(view)
    view.store.create()
    try:
        launch = _write(view, rows, executor)
    except OSError as error:
        raise SweepError(f"cannot write the launch to {view.store.path}: {error}; nothing was started") from None
    for earlier in view.survey.launches:  # its runs would otherwise start now, unasked
        if not view.survey.has_workers(earlier):
            earlier.close()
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
    return Launched(launch, executor, {row.id for row in rows}, workers, notes)


def _write(view: View, rows: list[Row], executor: Executor) -> Launch:
    store, sweep, planner = view.store, view.plan.sweep, view.plan.planner
    snapshot = take_snapshot(sweep.root, store.snapshots, [sweep.path, *planner.files.digests])
    launch = store.new_launch(view.name)
    wanted = {}
    for row in rows:
        assert row.run
        record = row.status.record
        overridden = row.status.state not in (State.NEW, State.INTERRUPTED, State.RUNNING)
        wanted[row.id] = (shape_of(row.run.resources), record.attempts if overridden else 0)
        if record.cancelled:
            store.attempt(row.id, record.attempts + 1).withdraw_cancel()
    launch.add_batch([entry(row.id, row.params, row.run if row.id in wanted else None) for row in view.rows], wanted)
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
        )
    )
    return launch


def entry(id: str, params: dict[str, object], run: Run | None) -> Entry:
    return Entry(id, params, run.model_dump(exclude_defaults=True) if run else {})
