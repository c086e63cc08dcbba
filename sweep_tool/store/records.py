"""What is written down about an attempt."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple


class State(StrEnum):
    NEW = "new"
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    DIVERGED = "diverged"
    PRUNED = "pruned"
    INTERRUPTED = "interrupted"
    FAILED = "failed"
    CANCELLED = "cancelled"


Step = float | None  # None for a report that came before any step
Reports = dict[str, list[Any]]  # for each metric: [its last value, the step of that]

FINISHED = frozenset({State.DONE, State.DIVERGED})  # no attempt ever follows these
_START_UP = 600  # seconds


@dataclass
class Claim:
    """Who holds an attempt."""

    worker: str
    lease: float  # seconds; see workers.py
    host: str = ""
    started: float = 0.0
    sweep: str = ""
    launch: str = ""
    code: str = ""  # the version of its project's code
    gpus: float = 0.0  # on all nodes together
    gpu_kind: str = ""
    driver: str = ""  # the version of its GPUs' driver
    job: str | None = None  # Slurm's id for the worker


@dataclass
class StopNote:
    """Why an attempt ends. A worker that stops a trainer writes this at once, in case it dies before the trainer."""

    state: State
    reason: str
    is_loss: bool = False  # counts towards giving up on a run that makes no progress
    is_mishap: bool = False  # a crash or a stall, which another attempt may well be spared
    is_disk_full: bool = False  # so the next run would fare no better

    def __post_init__(self) -> None:
        self.state = State(self.state)


class Timed(NamedTuple):
    hours: float  # on all of its GPUs together, or on the clock if it had none
    gpus: float
    gpu_kind: str


class Pace(NamedTuple):
    """Steps whose time was measured, all on the same GPUs. Start-up is no part of it."""

    steps: float
    seconds: float
    gpus: float
    gpu_kind: str

    def hours(self, steps: float) -> float:
        """Return the GPU-hours of so many steps, or without a GPU their hours."""
        return steps * self.seconds / self.steps * (self.gpus or 1) / 3600


@dataclass
class Ending:
    """How an attempt ended. The totals cover the attempts before it too, so the last ending describes the run."""

    state: State
    attempt: int
    reason: str | None = None
    exit_code: int | None = None
    ended: float = 0.0
    seconds: float = 0.0
    gpu_seconds: float = 0.0
    code: list[str] = field(default_factory=list)  # each version that it ran
    metrics: Reports = field(default_factory=dict)
    furthest: float | None = None  # the highest step that any attempt reached
    began: float | None = None  # the first step of the last attempt that reported any
    stride: float = 0.0  # the most by which one attempt has raised `furthest`
    saved: str | None = None  # names what was last saved, for a trainer without steps
    losses: int = 0  # attempts in a row that ended without progress
    retries: int = 0  # after crashes and stalls
    receipts: list[str] = field(default_factory=list)  # of the attempts and trunks whose training is in the result
    inherited: list[str] = field(default_factory=list)  # the metrics whose last value is from an earlier attempt
    sources: str | None = None  # names the patterns by which the metrics were read
    read_for: str | None = None  # the sweep whose patterns those were
    breakdowns: Reports | None = None  # for each metric that ended as NaN or infinity, its first such report
    pace: Pace | None = None
    gpu_kind: str = ""  # of this attempt

    def __post_init__(self) -> None:
        self.state = State(self.state)
        self.pace = Pace(*self.pace) if self.pace else None

    def timed(self, steps: float | None = None) -> "Timed | None":
        """Return what a done run's training took. Without a pace, only a single attempt on GPUs can tell."""
        if self.state != State.DONE:
            return None
        if self.pace and (steps := steps or self.furthest):
            return Timed(self.pace.hours(steps), self.pace.gpus, self.pace.gpu_kind)
        if self.attempt == 1 and self.gpu_seconds and self.seconds:
            return Timed(self.gpu_seconds / 3600, round(self.gpu_seconds / self.seconds, 1), self.gpu_kind)
        return None

    @property
    def failed_at_start_up(self) -> bool:
        """A trainer that reports only at its end may have trained for long, so its time counts too."""
        is_brief = self.seconds < _START_UP * self.attempt
        return self.state == State.FAILED and self.exit_code != 0 and is_brief and not (self.furthest or self.saved)

    @property
    def was_stopped_as_diverged(self) -> bool:
        return self.state == State.DIVERGED and self.exit_code is None and self.reason is not None
