"""What the rest of sweep asks of an executor, so that it never has to ask which kind it has.

An executor must do three things: `Executor.submit` starts jobs, `JobMonitor.why_waiting` lists them, and
`JobMonitor.cancel_spare_jobs` withdraws them. The other methods have defaults. Each job runs `worker_command`, unless
it needs a `Site` of its own, as Slurm's do in order to requeue themselves (see `run/site.py`).
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import InitVar, dataclass, field
from typing import Any, ClassVar

from sweep_tool.errors import SweepError
from sweep_tool.spec.schema.executor import Resources
from sweep_tool.store.files import short_hash
from sweep_tool.store.launches import Launch
from sweep_tool.store.records import Claim
from sweep_tool.store.store import Store
from sweep_tool.version import __version__


class NoRoom(SweepError):
    """No worker can be started until some of the user's other jobs have ended."""


@dataclass(frozen=True)
class Submitted:
    started: int = 0  # workers
    notes: list[str] = field(default_factory=list)
    lacks_room: bool = False  # more were needed, but the user may have no more jobs


@dataclass(frozen=True, kw_only=True)
class JobState:
    """What a scheduler says of the job that holds an attempt."""

    state: str  # in the scheduler's own word
    is_over: bool  # so the attempt has lost its worker
    was_cancelled: bool


@dataclass
class JobMonitor(ABC):
    """One look at the jobs of a sweep's open launches on one kind of executor. It asks only what it must, once."""

    store: Store
    sweep: str
    launches: list[Launch]
    now: Callable[[], float]
    earlier: InitVar["JobMonitor | None"] = None  # the look before, whose answers may spare the scheduler a question
    notes: list[str] = field(default_factory=list)  # about questions that went unanswered

    def __post_init__(self, earlier: "JobMonitor | None") -> None:  # noqa: B027
        pass

    @abstractmethod
    def why_waiting(self, launch: Launch, shape: str) -> str | None:
        """Say what a launch's runs of this shape wait for. Return None if no job is there or coming for them."""

    @abstractmethod
    def cancel_spare_jobs(self, busy: Collection[Launch]) -> None:
        """Withdraw jobs that have yet to start, unless one of the `busy` launches can use them."""

    def job_of(self, claim: Claim) -> JobState | None:
        """Return what the scheduler knows of an attempt's job. Without that, its worker's heartbeat decides."""
        return None


class Executor(ABC):
    monitor: ClassVar[type[JobMonitor]]
    place: ClassVar[str]  # where the runs go, as in "on this machine"
    is_attached: ClassVar[bool] = False
    """Whether the runs belong to the launching terminal. If so, a launch waits by default, Ctrl-C stops the runs, and
    a worker that vanishes is replaced. A scheduler's job that vanishes may have been cancelled on purpose."""

    devices: Sequence[str] = ()  # the GPUs that its worker shares out, if they are known before it starts
    is_at_its_site = False  # so a refusal by `check` shows a fault in the sweep, not just in the machine that plans it

    def __init__(self, settings: Any, store: Store, sweep: str, locations: dict[str, str]) -> None:
        """`settings` is this kind's model in `spec/schema/executor.py`."""
        self.settings, self.store, self.sweep, self.locations = settings, store, sweep, locations
        # A worker serves its sweep's launches of its pool. So a job that another release queued is never counted on.
        self.pool = short_hash(settings.model_dump(), sys.executable, __version__)
        self.has_own_environment = bool(settings.container)  # so programs may exist there that do not exist here

    @abstractmethod
    def submit(self, launch: Launch) -> Submitted:
        """Start the jobs that this pool's open launches lack. It is called again whenever runs wait in vain."""

    def check(self, shapes: Sequence[Resources]) -> list[str]:
        """Raise SweepError if runs of these shapes cannot start from here. Return warnings."""
        return []

    def scripts(self, shapes: Sequence[Resources]) -> list[str]:
        """Return the batch script for each shape."""
        raise SweepError("--script: only Slurm has a batch script; add executor=slurm")

    def gpus_for(self, shape: Resources) -> float:
        """Return how many GPUs a run gets on each node, for estimates."""
        return shape.gpus or 0

    def at_once(self, shape: Resources, runs: int) -> int:
        """Return how many of so many runs could train at the same time, for estimates."""
        return runs


def worker_command(launch: Launch) -> list[str]:
    """Return the command of a worker that shares out the machine on which it starts, and ends when no run is left."""
    return [sys.executable, "-P", "-m", "sweep_tool.sites.entry", "local", str(launch.path)]
