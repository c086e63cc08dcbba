"""What a worker asks of the place where it runs. This machine and a Slurm allocation each answer in their own way."""

from pathlib import Path
from typing import Protocol

from sweep_tool.attempt.invocation import Grant
from sweep_tool.store.records import Claim, StopNote
from sweep_tool.store.workers import WorkerRecord
from sweep_tool.sweepfile.schema import Resources


class Site(Protocol):
    job: str | None
    orders: Path | None  # where the followers on other nodes look
    settle: float  # seconds by which a stop signal may reach a trainer before its worker

    def is_spare(self, elders: list[WorkerRecord]) -> bool:
        """Whether this worker is one too many, given the sweep's living workers that started before it."""

    def serves(self, resources: Resources) -> bool:
        """Whether runs of this shape are for this kind of worker."""

    def grant(self, resources: Resources) -> Grant | None:
        """Set aside what a run needs, if it can start now."""

    def release(self, grant: Grant, used: bool) -> None: ...

    def stop_note(self, signals: list[int], grace: float) -> StopNote | None:
        """Why everything must stop now, if it must. `grace` is what the trainers need in order to save."""

    def waits_for(self, held: list[Claim], waiting: int) -> bool:
        """Whether an idle worker stays, when others hold these attempts and so many runs could not be granted."""

    def progressed(self, new_runs: bool) -> None:
        """A run has ended, or a strategy has proposed some."""

    def leave(self, signals: list[int], waiting: int) -> None:
        """The worker's last act, after it has retired."""
