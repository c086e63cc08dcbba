"""A trainer's processes on one node, from their start until the last has gone."""

import os
import signal
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from sweep_tool.attempt.guard import Guard
from sweep_tool.attempt.processes import MARKER, Census, parent_of, send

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
    is_relayed: bool = False  # its top process only stands for the trainer, which another parent has started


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
            if self.spec.is_relayed and (tops := self._started_elsewhere(self.process.pid)):
                send(tops, number)
            else:
                self.process.send_signal(number)
        self.deadline = min(deadline, self.deadline or deadline)

    def _started_elsewhere(self, relay: int) -> list[int]:
        """List the trainer's processes whose parents are not its own, apart from the relay."""
        own = set(self.census.find(self.spec.marker))
        return [pid for pid in own - {relay} if parent_of(pid) not in own]

    def poll(self) -> int | None:
        """Return the top process's exit code, once nothing that it started is left."""
        if self.process is None:
            return CANNOT_START
        code = self.process.poll()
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
