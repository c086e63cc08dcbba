"""`executor.container`: the words that start a trainer inside an image, and telling when that image has changed."""

import csv
import hashlib
import io
import itertools
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from sweep_tool.planning.run import STORE
from sweep_tool.run.attempt.processes import MARKER
from sweep_tool.run.attempt.trainer_process import ProcessSpec, variables_that_matter
from sweep_tool.run.metrics.paths import HOOK, Placeholders
from sweep_tool.spec.language.values import fill
from sweep_tool.spec.schema.executor import Container
from sweep_tool.store.files import NOT_FOUND

_SAMPLE = 1 << 20  # bytes at each end of an image's file. Its header holds the time at which it was built.
_MOST_FILES = 20_000  # of an image that is a folder
_OF_THE_IMAGE = {"PATH", "LD_LIBRARY_PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONHOME"}


@dataclass(frozen=True, kw_only=True)
class _Start:
    image: str
    folders: list[str]  # each is visible at its own path
    variables: list[str]  # that the trainer must get
    cwd: str
    node: int
    has_gpus: bool


def image_of(container: Container, values: Placeholders) -> str:
    """A relative path starts at the project's root. Anything else is a name for the runtime to find."""
    image = fill(container.image, values)
    path = Path(values["root"], image)
    return str(path) if path.exists() else image


def contained(spec: ProcessSpec, container: Container, values: Placeholders, *, has_gpus: bool) -> ProcessSpec:
    own = [values["root"], values[STORE], str(HOOK), *(values[name] for name in values if name.startswith("paths."))]
    named = (Path(values["root"], fill(folder, values)) for folder in container.binds)
    start = _Start(
        image=image_of(container, values),
        folders=_outermost(
            os.path.abspath(each) for each in (*own, *named) if os.path.isabs(each) and os.path.exists(each)
        ),
        variables=sorted({*spec.env, MARKER, *variables_that_matter()} - _OF_THE_IMAGE),
        cwd=spec.cwd,
        node=values["run.node"],
        has_gpus=has_gpus,
    )
    *before, image = _RUNTIMES[container.runtime](start)
    options = [fill(word, values) for word in container.options]
    # srun answers SIGTERM by killing its step, which would give the trainer no time to save.
    return replace(spec, words=[*before, *options, image, *spec.words], is_relayed=container.runtime == "pyxis")


def _outermost(folders: Iterable[str]) -> list[str]:
    paths = sorted(set(map(Path, folders)))
    return [str(path) for path in paths if not any(other in path.parents for other in paths)]


def _mounts(folders: list[str]) -> list[str]:
    """Both Apptainer and Docker read a mount as a line of CSV, so a path may hold commas and colons."""
    words = []
    for folder in folders:
        line = io.StringIO()
        csv.writer(line, lineterminator="").writerow(["type=bind", f"source={folder}", f"destination={folder}"])
        words += ["--mount", line.getvalue()]
    return words


def _apptainer(start: _Start) -> list[str]:
    """It passes on the variables by itself. Without --no-eval, a shell would read their values."""
    words = ["apptainer", "exec", "--no-eval", "--pwd", start.cwd, *_mounts(start.folders)]
    if os.path.isdir(start.image):
        words.append("--userns")
    if start.has_gpus:
        words.append("--nv")
    return [*words, start.image]


def _docker(start: _Start) -> list[str]:
    """With the host's process table and the user's own id, a worker can end the trainer even if the client has died."""
    words = ["docker", "run", "--rm", "--pid=host", "--network=host", "--ipc=host", f"--workdir={start.cwd}"]
    words += [f"--user={os.getuid()}:{os.getgid()}", *_mounts(start.folders)]
    words += [f"--env={name}" for name in start.variables]
    if start.has_gpus:
        words.append("--gpus=all")  # of which CUDA_VISIBLE_DEVICES leaves the run's own
    return [*words, start.image]


def _pyxis(start: _Start) -> list[str]:
    """The image is on the trainer's own step, so the worker stays outside it."""
    words = ["srun", "--overlap", "--nodes=1", "--ntasks=1", f"--relative={start.node}", "--export=ALL", "--unbuffered"]
    words += ["--mem=0", "--cpu-bind=none"]  # all of the job's memory and cores, which the worker's step holds too
    words += [f"--container-workdir={start.cwd}", f"--container-env={','.join(start.variables)}"]
    words.append(f"--container-mounts={','.join(f'{folder}:{folder}' for folder in start.folders)}")
    return [*words, f"--container-image={start.image}"]


_RUNTIMES: dict[str, Callable[[_Start], list[str]]] = {"apptainer": _apptainer, "docker": _docker, "pyxis": _pyxis}


def digest_image(image: str) -> str:
    """Hash enough of an image to tell it from a rebuilt one. A name in a registry gives no digest."""
    digest = hashlib.sha256()
    try:
        if os.path.isdir(image):
            for path in itertools.islice(_files(image), _MOST_FILES):
                status = os.lstat(path)
                digest.update(os.fsencode(f"{os.path.relpath(path, image)} {status.st_size} {int(status.st_mtime)}"))
        else:
            with open(image, "rb") as file:
                digest.update(file.read(_SAMPLE))
                digest.update(str(file.seek(max(0, os.path.getsize(image) - _SAMPLE))).encode() + file.read())
    except (*NOT_FOUND, PermissionError):
        return ""
    return digest.hexdigest()[:16]


def _files(folder: str) -> Iterable[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        yield from (os.path.join(parent, name) for name in sorted(names))
