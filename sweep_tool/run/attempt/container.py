"""`executor.container`: the words that start a trainer inside an image, and telling when that image has changed."""

import csv
import getpass
import hashlib
import io
import itertools
import math
import os
import shlex
import shutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sweep_tool.planning.run import STORE
from sweep_tool.run.attempt.environment import search_path
from sweep_tool.run.attempt.processes import MARKER
from sweep_tool.run.attempt.trainer_process import ProcessSpec, variables_that_matter
from sweep_tool.run.metrics.paths import HOOK, Placeholders
from sweep_tool.run.site import Grant
from sweep_tool.spec.language.values import fill
from sweep_tool.spec.schema.executor import Container
from sweep_tool.store.files import NOT_FOUND

_SAMPLE = 1 << 20  # bytes at each end of an image's file. Its header holds the time at which it was built.
_MOST_FILES = 20_000  # of an image that is a folder
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH")  # ours go before the image's, which `enter.sh` sees to
_CACHES = ("HF_HOME", "HF_HUB_CACHE", "HF_DATASETS_CACHE", "TORCH_HOME")
_CLEANING = frozenset({"-e", "--cleanenv", "-C", "--containall", "--compat"})  # options of Apptainer's
_MOUNTS = "squashfuse_ll"
_ENTER = ["/bin/sh", str(HOOK / "enter.sh")]
# Docker's daemon is outside the job, and knows the node's GPUs by other numbers. Each node must look up its own.
_DOCKER_WITH_GPUS = (
    'exec docker run --gpus="\\"device=${SLURM_STEP_GPUS:-${SLURM_JOB_GPUS:-$CUDA_VISIBLE_DEVICES}}\\"" "$@"'
)


@dataclass(frozen=True, kw_only=True)
class _Start:
    spec: ProcessSpec  # of the trainer, with the variables that it gets inside
    image: str
    options: list[str]
    folders: list[str]  # each is visible at its own path
    node: int
    grant: Grant
    exit_file: str

    @property
    def gpus(self) -> int:
        """A job may have more GPUs than its run is shown."""
        shown = self.grant.env.get("CUDA_VISIBLE_DEVICES")
        return len(shown.split(",")) if shown else math.ceil(self.grant.gpus)

    def variables(self, *more: str) -> list[str]:
        """Name those that the trainer must get."""
        inherited = set(variables_that_matter()) - {*_SEARCH_PATHS, "PYTHONHOME"}
        return sorted({*self.spec.env, *inherited, *more, MARKER} - {"PATH"})

    def spec_for(self, runtime: list[str], image: str, exports: Iterable[str] = (), **changes: Any) -> ProcessSpec:
        inside = [*_ENTER, *exports, "--", *self.spec.words]
        return replace(self.spec, words=[*runtime, *self.options, image, *inside], **changes)


def image_of(container: Container, values: Placeholders) -> str:
    """A relative path starts at the project's root. Anything else is a name for the runtime to find."""
    image = fill(container.image, values)
    path = Path(values["root"], image)
    return str(path) if path.exists() else image


def contained(
    spec: ProcessSpec, container: Container, values: Placeholders, grant: Grant, exit_file: str
) -> ProcessSpec:
    host_path = search_path(values["python"])
    env = {f"SWEEP_{name}" if name in _SEARCH_PATHS else name: value for name, value in spec.env.items()}
    if env["SWEEP_PATH"] == host_path:
        del env["SWEEP_PATH"]
    start = _Start(
        spec=replace(spec, env=env | {"PATH": host_path}),
        image=image_of(container, values),
        options=[fill(word, values) for word in container.options],
        folders=_folders(container, values, {**os.environ, **spec.env}),
        node=values["run.node"],
        grant=grant,
        exit_file=exit_file,
    )
    return _RUNTIMES[container.runtime](start)


def _folders(container: Container, values: Placeholders, env: Mapping[str, str]) -> list[str]:
    """List what the trainer must see, and where the links among that lead."""
    root = values["root"]
    wanted = [root, values[STORE], str(HOOK), *(values[name] for name in values if name.startswith("paths."))]
    wanted += [os.path.join(root, fill(folder, values)) for folder in container.binds]
    wanted += [_hugging_face_home(env), *(env[name] for name in _CACHES if name in env)]
    wanted += [entry.path for entry in os.scandir(root) if entry.is_symlink() and entry.is_dir()]
    present = [each for each in wanted if os.path.isabs(each) and os.path.exists(each)]
    return _outermost([*map(os.path.abspath, present), *map(os.path.realpath, present)])


def _hugging_face_home(env: Mapping[str, str]) -> str:
    caches = env.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return env.get("HF_HOME") or os.path.join(caches, "huggingface")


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


def _apptainer(start: _Start) -> ProcessSpec:
    """The host's variables lose to the image's, so `enter.sh` sets ours. Without --no-eval, a shell would read them."""
    words = ["apptainer", "exec", "--no-eval", "--pwd", start.spec.cwd, *_mounts(start.folders)]
    if os.path.isdir(start.image):
        words.append("--userns")
    else:
        start.spec.env["PATH"] = _with_lasting_mounts(start.spec.env["PATH"], Path(start.exit_file).with_name("bin"))
    if start.gpus:
        words.append("--nv")
    own = {name: value for name, value in start.spec.env.items() if name != "PATH" and name.isidentifier()}
    # Inherited ones may be secret, so they stay out of the command.
    is_cleaned = not _CLEANING.isdisjoint(start.options) or "APPTAINER_CLEANENV" in os.environ
    copies = {f"APPTAINERENV_{name}": name for name in start.variables() if is_cleaned and name not in own}
    return start.spec_for(words, start.image, [f"{name}={value}" for name, value in own.items()], copies=copies)


def _with_lasting_mounts(path: str, folder: Path) -> str:
    """A process in the job serves an image's files. It must outlast a preemption's SIGTERM, for the trainer to save."""
    apptainer = os.path.realpath(shutil.which("apptainer", path=path) or "")
    if not (server := shutil.which(_MOUNTS, path=os.pathsep.join([path, os.path.dirname(apptainer)]))):
        return path
    folder.mkdir(exist_ok=True)
    (folder / _MOUNTS).write_text(f"#!/bin/sh\ntrap '' TERM USR2\nexec {shlex.quote(server)} \"$@\"\n")
    (folder / _MOUNTS).chmod(0o755)
    return os.pathsep.join([str(folder), path])


def _docker(start: _Start) -> ProcessSpec:
    """With the host's process table and the user's own id, a worker can end the trainer even if the client has died."""
    words = ["sh", "-c", _DOCKER_WITH_GPUS, "docker"] if start.gpus else ["docker", "run"]
    words += ["--rm", "--pid=host", "--network=host", "--ipc=host", f"--workdir={start.spec.cwd}"]
    words += [f"--user={os.getuid()}:{os.getgid()}", *_mounts(start.folders)]
    inside = {"HOME": "/tmp", "USER": getpass.getuser()}  # the image knows nothing of that id
    if os.path.isdir(home := _hugging_face_home(os.environ)):
        inside["HF_HOME"] = home
    inside = {name: value for name, value in inside.items() if name not in start.spec.env}
    inside["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(start.gpus)))
    words += [f"--env={name}" for name in start.variables() if name not in inside]
    words += [f"--env={name}={value}" for name, value in inside.items()]
    return start.spec_for(words, start.image)


def _pyxis(start: _Start) -> ProcessSpec:
    """The image is on the trainer's own step, so the worker stays outside it."""
    spec = start.spec
    env = {"SWEEP_EXIT": start.exit_file, "SWEEP_STDOUT": spec.stdout, "SWEEP_STDERR": spec.stderr}
    if start.gpus:  # without these, enroot adds no driver. Slurm still confines the step to the job's GPUs.
        env |= {"NVIDIA_VISIBLE_DEVICES": "all", "NVIDIA_DRIVER_CAPABILITIES": "compute,utility"}
    words = ["srun", "--overlap", "--nodes=1", "--ntasks=1", f"--relative={start.node}", "--export=ALL", "--unbuffered"]
    words += ["--mem=0", "--cpu-bind=none"]  # all of the job's memory and cores, which the worker's step holds too
    words += [f"--container-workdir={spec.cwd}", f"--container-env={','.join(start.variables(*env))}"]
    words.append(f"--container-mounts={','.join(f'{folder}:{folder}' for folder in start.folders)}")
    return start.spec_for(words, f"--container-image={start.image}", env=env | spec.env, exit_file=start.exit_file)


_RUNTIMES: dict[str, Callable[[_Start], ProcessSpec]] = {"apptainer": _apptainer, "docker": _docker, "pyxis": _pyxis}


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
