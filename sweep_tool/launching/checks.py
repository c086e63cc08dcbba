"""What is checked before anything is written: whether runs can start from here, and what is doubtful about them."""

import os
import shutil
from pathlib import Path

from sweep_tool.choose.registry import strategy_of
from sweep_tool.errors import Problems, SweepError
from sweep_tool.launching.built_in import torchrun_limits
from sweep_tool.laws.catalogue import faults
from sweep_tool.planning.plan import Plan
from sweep_tool.roles import HYPERPARAMETERS
from sweep_tool.run.attempt.container import image_of
from sweep_tool.run.attempt.environment import search_path
from sweep_tool.run.metrics.logger_files import require_tensorboard
from sweep_tool.sites.executor import Executor
from sweep_tool.spec.language.values import fill, parse_duration, placeholders
from sweep_tool.spec.schema.executor import Container, Resources
from sweep_tool.spec.schema.trainer import Trainer
from sweep_tool.spec.strategy_sections import ranks_runs
from sweep_tool.spec.sweep import no_goal
from sweep_tool.status.estimate import Durations
from sweep_tool.status.rows import PlannedRow
from sweep_tool.status.view import View
from sweep_tool.store.files import names_in
from sweep_tool.store.records import FINISHED, State
from sweep_tool.store.sources import PROGRAMS
from sweep_tool.text import span

# Whether runs can start from here, checked before anything is written.


def shapes_of(rows: list[PlannedRow]) -> list[Resources]:
    return list(dict.fromkeys(row.run.resources for row in rows))


def check_resources(executor: Executor, rows: list[PlannedRow], problems: Problems) -> list[str]:
    """Add to `problems` what the executor would refuse. Return its warnings."""
    with problems.collect():
        return executor.check(shapes_of(rows)) if rows else []
    return []


def check_trainers(view: View, executor: Executor, rows: list[PlannedRow], problems: Problems) -> None:
    """Add to `problems` each program, script or package that the rows' trainers need and that is absent."""
    locations = view.plan.planner.locations
    if container := executor.settings.container:
        with problems.collect():
            _check_image(container, locations)
    trainers = {(*row.run.trainer.command, row.run.trainer.metrics.tensorboard): row.run.trainer for row in rows}
    for trainer in trainers.values():
        with problems.collect():
            # In an environment of their own, such as a container, workers may have what this machine lacks.
            if not executor.has_own_environment:
                _check_program(trainer, locations)
            for script in _scripts(trainer, locations):
                if not (executor.has_own_environment and os.path.isabs(script)):
                    _check_script(script, trainer, Path(locations["root"]))
            if not executor.has_own_environment:
                _check_module_path(trainer, locations)
            if trainer.metrics.tensorboard:
                require_tensorboard()


def check_inputs(view: View, rows: list[PlannedRow], problems: Problems) -> None:
    """An unpacked sweep can be planned without an input that its pack lacks, but not trained."""
    left_behind = view.plan.planner.files.left_behind
    for path in sorted({left_behind[digest] for row in rows for digest in row.run.digests if digest in left_behind}):
        with problems.collect():
            raise SweepError(
                f"trainer.inputs: {path} was left out of the pack, or a secret in it was hidden; get the sender's own, "
                "since any other content makes new runs"
            )


def _check_image(container: Container, locations: dict[str, str]) -> None:
    image = image_of(container, locations)
    is_a_name = "://" in image or container.runtime == "docker"
    is_a_name |= container.runtime == "pyxis" and not image.startswith(("/", ".")) and not image.endswith(".sqsh")
    if not (is_a_name or os.path.exists(image)):
        raise SweepError(f"executor.container: there is no image {image}; relative paths start at {locations['root']}")


def _check_program(trainer: Trainer, locations: dict[str, str]) -> None:
    program = fill(trainer.command[0], locations)
    if "${" in program or (program.endswith(".py") and trainer.launcher.kind == "torchrun"):
        return  # it is known only when an attempt starts, or torchrun finds the interpreter
    path = fill(str(trainer.env.get("PATH") or search_path(locations["python"])), locations)
    if not shutil.which(Path(locations["root"], program) if "/" in program else program, path=path):
        raise SweepError(f"trainer.command: '{program}' is not an executable file or a program on PATH")


def _scripts(trainer: Trainer, locations: dict[str, str]) -> list[str]:
    """Return the words just after the program that look like its script, as in `python -u train.py`."""
    _, *words = (fill(word, locations) for word in trainer.command)
    if "-c" in words:
        return []
    return [
        word
        for word in words[:2]
        if Path(word).suffix in PROGRAMS and " " not in os.path.basename(word) and "${" not in word
    ]


def _check_script(script: str, trainer: Trainer, root: Path) -> None:
    if not (root / script).exists():
        paths = [name for word in trainer.command for name in placeholders(word) if name.startswith("paths.")]
        remedy = f"set {paths[0]}" if paths else f"relative paths start at {root}"
        raise SweepError(f"trainer.command: {root / script} does not exist; {remedy}")


def _check_module_path(trainer: Trainer, locations: dict[str, str]) -> None:
    for written in str(trainer.env.get("PYTHONPATH", "")).split(os.pathsep):
        folder = fill(written, locations)
        if written.startswith("${paths.") and not os.path.exists(folder):
            raise SweepError(f"trainer.env.PYTHONPATH: {folder} does not exist; set {placeholders(written)[0]}")


def check_claims(plan: Plan, problems: Problems) -> None:
    """Add to `problems` each value that rows would claim, and that their trainer would not receive."""
    for each in (plan, *plan.ancestors):
        for unpassed in each.unpassed:
            problems.add(SweepError(unpassed.fault))


def check_plan(plan: Plan) -> None:
    """Refuse to spend on an answer that would be wrong. Such a sweep's stored runs can still be read."""
    for each in (plan, *plan.ancestors):
        if each.sweep.spec.metric and ranks_runs(each.sweep.spec) and not each.sweep.knows_its_goal:
            raise no_goal(each.sweep)
        if faults := strategy_of(each).traits.faults:
            raise SweepError(*faults)


# Warnings about runs that can start, but may not give what the user hopes for.


def cautions(view: View, executor: Executor, rows: list[PlannedRow]) -> list[str]:
    """Return the warnings about a sweep, and about these rows of it that are to start."""
    found = [*view.plan.warnings, *(view.prediction.warnings() if view.prediction else []), *reasons_for_no_runs(view)]
    if not rows:
        return found
    if any(row.run.trainer.resume is False for row in rows):
        found.append("this trainer cannot resume: an interrupted run starts again from the beginning")
    found += torchrun_limits([row.run for row in rows])
    return found + _time_too_short(view, rows) + _design_faults(view) + _budget_cannot_bind(view, executor, rows)


def reasons_for_no_runs(view: View) -> list[str]:
    """Return the warnings that matter even if nothing is to start, since they may be why."""
    return _missing_checkpoints(view) + (view.prediction.budget_forecast().warnings if view.prediction else [])


def _missing_checkpoints(view: View) -> list[str]:
    """Warn of finished parents whose folders have nothing for their unfinished children to start from."""
    children = (row for row in view.chain if row.status.state not in FINISHED)
    needed = {id for row in children for id in row.run.needs if id != row.run.parent}
    gone = []
    for id, parent in view.ancestors.items():
        is_needed = id in needed and parent.status.state == State.DONE
        if is_needed and (view.store.is_cleaned(id) or not names_in(view.store.work_folder(id))):
            gone.append(id)
    if not gone:
        return []
    others = f" and {len(gone) - 1:,} more" if gone[1:] else ""
    fate = "is gone, or was never saved; "
    if view.store.is_unpacked(gone[0]):
        fate = f"stayed behind when it was packed; copy its folder work/ to {view.store.work_folder(gone[0])}, or "
    return [
        f"the checkpoint of the parent {gone[0][:8]}{others} {fate}to train a parent again, "
        f"remove its folder, as in {view.store.path / gone[0]}"
    ]


def _time_too_short(view: View, rows: list[PlannedRow]) -> list[str]:
    durations = Durations(view, view.earlier_runs)
    short = []
    for row in rows:
        needed, limit = durations.seconds(row), row.run.resources.time
        if needed and limit and needed > 0.9 * parse_duration(limit):
            short.append((needed, limit))
    if not short:
        return []
    needed, limit = max(short)
    return [f"resources.time looks too short for {len(short)} of the runs: {limit}, but one needs {span(needed)}"]


def _budget_cannot_bind(view: View, executor: Executor, rows: list[PlannedRow]) -> list[str]:
    budget = view.sweep.spec.budget
    if "gpu_hours" not in budget or any(executor.gpus_for(row.run.resources) for row in rows):
        return []
    return ["budget.gpu_hours cannot bind, since these runs use no GPU"]


def check_budget(view: View, executor: Executor, rows: list[PlannedRow], problems: Problems) -> None:
    """Add to `problems` that nothing would limit the spending, although the file has a budget."""
    if rows and len(view.sweep.spec.budget) == 1 and (found := _budget_cannot_bind(view, executor, rows)):
        problems.add(view.sweep.file.origin("budget").error(f"{found[0]}; add budget.flops or budget.runs"))


def _design_faults(view: View) -> list[str]:
    """Warn if the sweep's law could not be fitted even if every run finished."""
    fit = view.sweep.spec.fit
    if not fit or view.prediction:
        return []
    if any(view.roles.of(key.name) not in HYPERPARAMETERS for key in view.sweep.free):
        return []  # a strategy may yet add the sizes that are lacking
    found = faults([point.params for point in view.plan.points], fit.law, view.roles)
    return [f"the sweep cannot identify its law: {'; '.join(found)}"] if found else []
