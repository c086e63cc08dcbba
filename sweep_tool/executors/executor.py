"""What the rest of sweep asks of an executor, so that it never has to ask which kind it has.

An `Executor` serves a launch: it checks the runs and starts workers. A `Lookout` serves a status: it says what has
become of those workers. Inside a worker, the executor is a `Site` (see `worker/site.py`).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from sweep_tool.errors import SweepError
from sweep_tool.store.launches import Launch
from sweep_tool.store.records import Claim
from sweep_tool.store.store import Store
from sweep_tool.sweepfile.schema import Resources


class NoRoom(SweepError):
    """No worker can be started until some of the user's other jobs have ended."""


@dataclass(frozen=True)
class Staffing:
    started: int = 0  # workers
    notes: list[str] = field(default_factory=list)
    lacks_room: bool = False  # more were needed, but the user may have no more jobs


@dataclass(frozen=True, kw_only=True)
class Fate:
    """What a scheduler says of the job that holds an attempt."""

    state: str  # in the scheduler's own word
    is_over: bool  # so the attempt has lost its worker
    was_cancelled: bool


class Lookout(ABC):
    """One look at the workers of a sweep's open launches on one kind of executor. It asks only what it must, once."""

    def __init__(self, store: Store, sweep: str, launches: list[Launch], now: Callable[[], float]) -> None:
        self.store = store
        self.sweep = sweep
        self.launches = launches
        self.now = now
        self.notes: list[str] = []  # about questions that went unanswered

    def follow(self, earlier: Self) -> None:  # noqa: B027
        """Take over what the look before this one learnt, so that watching a sweep does not burden the scheduler."""

    @abstractmethod
    def why_waiting(self, launch: Launch, shape: str) -> str | None:
        """Say what a launch's runs of this shape wait for. Return None if no worker will come for them."""

    def fate_of(self, claim: Claim) -> Fate | None:
        """Return what the scheduler knows of an attempt's job, if it is this executor's and anything is known."""
        return None

    def dismiss_spare_workers(self, busy: Collection[Launch]) -> None:  # noqa: B027
        """Withdraw workers that have yet to start, unless one of the `busy` launches can use them."""


class Executor(ABC):
    lookout: ClassVar[type[Lookout]]
    is_attached: ClassVar[bool]
    """Whether the runs belong to the launching terminal. If so, a launch waits by default, Ctrl-C stops the runs, and
    a worker that vanishes is replaced. A scheduler's job that vanishes may have been cancelled on purpose."""

    settings: Any  # as its workers need them
    pool: str  # a worker serves every launch of its sweep that has its pool
    devices: Sequence[str] = ()  # the GPUs that its worker shares out, if it does that itself
    has_own_environment = False  # whether programs may exist for its workers that do not exist here

    @abstractmethod
    def __init__(self, settings: Any, store: Store, sweep: str, locations: dict[str, str]) -> None:
        """`settings` is this kind's model in `sweepfile/schema.py`."""

    @abstractmethod
    def check(self, shapes: Sequence[Resources]) -> list[str]:
        """Raise SweepError if runs of these shapes cannot start from here. Return warnings."""

    @abstractmethod
    def has_last_word(self) -> bool:
        """Say whether a refusal by `check` shows a fault in the sweep, and not just in the machine that plans it."""

    @abstractmethod
    def scripts(self, shapes: Sequence[Resources]) -> list[str]:
        """Return the batch script for each shape. Raise SweepError if this executor has none."""

    @abstractmethod
    def gpus_for(self, shape: Resources) -> float:
        """Return how many GPUs a run gets on each node."""

    @abstractmethod
    def at_once(self, shape: Resources, runs: int) -> int:
        """Return how many of so many runs could train at the same time."""

    @abstractmethod
    def top_up(self, launch: Launch) -> Staffing:
        """Start the workers that this pool's open launches lack."""

    @abstractmethod
    def describe(self, staffing: Staffing) -> str:
        """Say where a launch's runs went, as in "on this machine"."""

    @abstractmethod
    def pause_after(self, look: float) -> float:
        """Return the seconds to wait before looking at the runs again, given how long the last look took."""
