"""Whether runs can start from here, checked before anything is written."""

import os
import shutil
from pathlib import Path

from sweep_tool.attempt.container import image_of
from sweep_tool.attempt.environment import search_path
from sweep_tool.capture.tensorboard import require_tensorboard
from sweep_tool.errors import Problems, SweepError
from sweep_tool.executors.executor import Executor
from sweep_tool.language.values import fill, placeholders
from sweep_tool.planning.plan import Plan
from sweep_tool.status.rows import PlannedRow
from sweep_tool.status.view import View
from sweep_tool.store.sources import PROGRAMS
from sweep_tool.strategies.registry import strategy_of
from sweep_tool.sweepfile.schema.executor import Container, Resources
from sweep_tool.sweepfile.schema.trainer import Trainer
from sweep_tool.sweepfile.strategy_sections import ranks_runs
from sweep_tool.sweepfile.sweep import no_goal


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


def check_plan(plan: Plan) -> None:
    """Refuse to spend on an answer that would be wrong. Such a sweep's stored runs can still be read."""
    for each in (plan, *plan.ancestors):
        if each.sweep.spec.metric and ranks_runs(each.sweep.spec) and not each.sweep.knows_its_goal:
            raise no_goal(each.sweep)
        if faults := strategy_of(each).traits.faults:
            raise SweepError(*faults)
