"""A trainer's processes on one node, from their start until the last has gone."""

import os
import re
import shlex
import signal
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from sweep_tool.run.attempt.guard import Guard
from sweep_tool.run.attempt.processes import MARKER, Census, parent_of, send
from sweep_tool.spec.secrets import SECRET_NAME
from sweep_tool.store.files import exists, tail
from sweep_tool.store.runs import Attempt

LINGER = 5.0  # seconds for what a trainer leaves behind, such as an uploader, when it ends by itself
CANNOT_START = 127


@dataclass
class ProcessSpec:
    words: list[str]
    env: dict[str, str]  # added to what the worker inherited
    cwd: str
    stdout: str
    stderr: str
    marker: str
    signal: str  # asks it to stop
    grace: float
    copies: dict[str, str] = field(default_factory=dict)  # variables that repeat others, whose values may be secret
    exit_file: str | None = None  # if srun starts it: where its step, once started, keeps the exit code


@cache
def inherited() -> Mapping[str, str]:
    """Return the variables that a trainer inherits from its worker."""
    return {name: value for name, value in os.environ.items() if not name.startswith("SUBMITIT_")}


def _ignore_warning() -> None:
    """Ignore Slurm's warning of the time limit, which reaches every process of a job and would kill a trainer."""
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)


class TrainerProcess:
    def __init__(self, spec: ProcessSpec, guard: Guard, census: Census) -> None:
        self.spec = spec
        self.guard = guard
        self.census = census
        self.deadline: float | None = None  # for SIGKILL
        self.told_the_rest = False
        self.process: subprocess.Popen[bytes] | None = None
        env = {**inherited(), **spec.env, MARKER: spec.marker}
        env |= {copy: env[name] for copy, name in spec.copies.items() if name in env}
        with open(spec.stdout, "ab") as stdout, open(spec.stderr, "ab") as stderr:
            try:
                self.process = subprocess.Popen(
                    spec.words,
                    cwd=spec.cwd,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                    start_new_session=True,
                    preexec_fn=_ignore_warning if "SLURM_JOB_ID" in env else None,  # it makes starting slower
                )
            except (OSError, ValueError) as error:
                stderr.write(f"Error: cannot start {spec.words[0]}: {error}\n".encode())
                return
        guard.tell(f"+{self.process.pid}")
        if not guard.holds():  # the worker was frozen since its claim, and may have been replaced
            self.process.kill()

    def stop(self, grace: float | None = None) -> None:
        """Signal the top process, which passes it on as it sees fit; after the grace time, kill them all."""
        deadline = time.monotonic() + (self.spec.grace if grace is None else grace)
        if self.deadline is None and self.process:
            number = signal.Signals[f"SIG{self.spec.signal}"]
            if tops := self._started_by_slurm():
                send(tops, number)
            else:
                self.process.send_signal(number)
        self.deadline = min(deadline, self.deadline or deadline)

    def _started_by_slurm(self) -> list[int]:
        """List the trainer's top processes in a step of its own. They are the children of `enter.sh`."""
        if not (self.process and self.spec.exit_file):
            return []
        parents = {pid: parent_of(pid) for pid in self.census.find(self.spec.marker)}
        entries = {pid for pid, parent in parents.items() if parent not in parents and pid != self.process.pid}
        return [pid for pid, parent in parents.items() if parent in entries]

    def _exit_code(self, process: "subprocess.Popen[bytes]") -> int | None:
        """srun kills its step when a preemption's SIGTERM reaches it. So it is dismissed once the step has started."""
        if not (self.spec.exit_file and exists(self.spec.exit_file)):
            return process.poll()
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        is_running = self.census.find(self.spec.marker)
        written = tail(Path(self.spec.exit_file)).strip()
        if written:
            return int(written)
        return None if is_running else -signal.SIGKILL

    def poll(self) -> int | None:
        """Return the top process's exit code, once nothing that it started is left."""
        if self.process is None:
            return CANNOT_START
        code = self._exit_code(self.process)
        overdue = self.deadline is not None and time.monotonic() >= self.deadline
        if code is None and not overdue:
            return None
        left = self.census.find(self.spec.marker, [self.process.pid])
        if code is not None and not left:
            self.guard.tell(f"-{self.process.pid}")
            return code
        if overdue:
            send(left, signal.SIGKILL)
        elif self.deadline is None:  # the top process ended by itself, and left others behind
            self.deadline, self.told_the_rest = time.monotonic() + LINGER, True
            if code:
                send(left, signal.SIGTERM)
        elif not self.told_the_rest:  # a wrapper died of the signal; the trainer under it gets the rest of the grace
            self.told_the_rest = True
            send(left, signal.Signals[f"SIG{self.spec.signal}"])
        return None


# An attempt's command.sh, which records what it ran and can run it again by hand.

# Any other inherited variable may be a secret, whatever it is called.
_RECORDED = frozenset(
    """
    LD_LIBRARY_PATH VIRTUAL_ENV CONDA_PREFIX PYTHONHASHSEED PYTHONNOUSERSITE PYTHONDONTWRITEBYTECODE
    CUDA_HOME CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER CUDA_DEVICE_MAX_CONNECTIONS CUDA_LAUNCH_BLOCKING
    CUBLAS_WORKSPACE_CONFIG PYTORCH_CUDA_ALLOC_CONF PYTORCH_ALLOC_CONF TORCH_HOME TORCH_CUDA_ARCH_LIST
    NCCL_DEBUG NCCL_ALGO NCCL_PROTO NCCL_SOCKET_IFNAME NCCL_IB_DISABLE NCCL_IB_HCA NCCL_P2P_DISABLE
    XLA_FLAGS XLA_PYTHON_CLIENT_PREALLOCATE XLA_PYTHON_CLIENT_MEM_FRACTION XLA_CLIENT_MEM_FRACTION
    JAX_PLATFORMS JAX_ENABLE_X64
    HF_HOME HF_HUB_CACHE HF_DATASETS_CACHE HF_HUB_OFFLINE HF_DATASETS_OFFLINE
    WANDB_MODE WANDB_PROJECT WANDB_ENTITY
    """.split()  # noqa: SIM905
)
_OF_A_FRAMEWORK = re.compile(r"(PYTHON|CUDA_|NCCL_|TORCH|PYTORCH_|XLA_|JAX_|HF_|WANDB_|TPU_)\w*")
_MAX_BYTES = 1 << 22


def write_script(path: Path, spec: ProcessSpec, snapshot: Path) -> None:
    """Write the script. It runs in the snapshot, as the run's working folder is cleared once the run is finished."""
    env = {name: value for name, value in inherited().items() if name in _RECORDED} | spec.env
    env["PWD"] = str(snapshot)
    for name in ("SWEEP_EXIT", "SWEEP_PACKAGES"):  # a run by hand must not change the attempt's record
        env.pop(name, None)
    words = spec.words
    for name in env.keys() & {"SWEEP_METRICS", "SWEEP_WANDB_LOG", "SWEEP_FRAMEWORK_LOG"}:
        by_hand = str(path.with_name("by-hand.jsonl"))
        words = [f"{name}={by_hand}" if word == f"{name}={env[name]}" else word for word in words]  # as in a container
        env[name] = by_hand
    lines = [
        "#!/bin/sh",
        "# What this attempt ran. Secrets and unrelated variables come from your shell.",
        "# Run by hand, it uses the run's checkpoints but reports to a file that is not part of the results.",
        f"cd {shlex.quote(str(snapshot))} || exit",
        *(f"export {shlex.quote(f'{name}={value}')}" for name, value in env.items()),
        f"exec {shlex.join(words)}\n",
    ]
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o777), "wb") as file:
        file.write(os.fsencode("\n".join(lines)))


def variables_that_matter() -> list[str]:
    """Name the inherited variables that a trainer is likely to need, for a container that passes on no others."""
    return [name for name in inherited() if _OF_A_FRAMEWORK.fullmatch(name) or SECRET_NAME.search(name)]


def read_command(attempt: Attempt) -> str:
    """Return the command line that an attempt ran on its first node, or nothing if it never got that far."""
    _, _, command = tail(attempt.file("command.sh"), _MAX_BYTES).partition("\nexec ")
    return command.strip()
