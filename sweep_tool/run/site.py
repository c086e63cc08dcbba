"""What a worker asks of the place where it runs. This machine and a Slurm allocation each answer in their own way."""

import os
import select
import signal
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from sweep_tool.spec.schema.executor import Resources
from sweep_tool.store.launches import Launch
from sweep_tool.store.records import Claim, StopNote
from sweep_tool.store.workers import WorkerRecord

# What a worker's site sets aside for one attempt.


@dataclass(frozen=True, kw_only=True)
class Grant:
    gpus: float = 0.0  # on each node
    gpu_kind: str = ""
    driver: str = ""  # its version
    devices: tuple[str, ...] = ()  # which ones, where the worker itself shares them out
    env: dict[str, str] = field(default_factory=dict)
    master: str = "127.0.0.1"  # the first node's address
    prefix: tuple[str, ...] = ()  # words before the trainer's command
    orders: Path | None = None  # where the followers on other nodes look
    settle: float = 0.0  # seconds by which a stop signal may reach a trainer before it reaches the worker


# The signals that a worker receives.


class Signals:
    """Notes the signals that ask a worker to stop, and wakes it when one comes or a trainer ends."""

    def __init__(self) -> None:
        self.received: list[int] = []
        self.pipe, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR2):
            signal.signal(number, lambda number, _: self.received.append(number))

    def sleep(self, seconds: float) -> None:
        readable, _, _ = select.select([self.pipe], [], [], seconds)
        if readable:
            os.read(self.pipe, 4096)


# The main part.


class Site(ABC):
    job: str | None = None  # the scheduler's id for this worker

    @abstractmethod
    def is_spare(self, elders: list[WorkerRecord]) -> bool:
        """Say whether this worker is one too many, given the sweep's living workers that started before it."""

    def serves(self, resources: Resources) -> bool:
        """Say whether runs of this shape are for this kind of worker."""
        return True

    @abstractmethod
    def grant(self, resources: Resources) -> Grant | None:
        """Set aside what a run needs, if it can start now."""

    @abstractmethod
    def release(self, grant: Grant, *, used: bool) -> None:
        """Take a grant back. `used` is false if no run was found for it."""

    @abstractmethod
    def stop_note(self, signals: list[int], grace: float) -> StopNote | None:
        """Return why everything must stop now, if it must. `grace` is what the trainers need in order to save."""

    @abstractmethod
    def waits_for(self, held: list[Claim], waiting: int) -> bool:
        """Say whether an idle worker stays, when others hold these attempts and so many runs could not be granted."""

    def after_run(self) -> None:  # noqa: B027
        """React to the end of a run."""

    def after_proposals(self) -> None:  # noqa: B027
        """React to new runs from a strategy, which may need more workers."""

    def add_workers_for(self, launch: Launch) -> None:  # noqa: B027
        """Start workers for another sweep's launch, which has new runs now that one of this worker's has finished."""

    def leave(self, signals: list[int], waiting: int) -> None:  # noqa: B027
        """Do what is left once the worker has retired, such as requeueing its job."""


@cache
def shape_of(resources: Resources) -> str:
    return resources.model_dump_json(exclude_defaults=True)


@cache
def resources_of(shape: str) -> Resources:
    return Resources.model_validate_json(shape)
