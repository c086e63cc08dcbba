"""What a worker asks of the place where it runs. This machine and a Slurm allocation each answer in their own way."""

from abc import ABC, abstractmethod
from functools import cache

from sweep_tool.attempt.grant import Grant
from sweep_tool.store.launches import Launch
from sweep_tool.store.records import Claim, StopNote
from sweep_tool.store.workers import WorkerRecord
from sweep_tool.sweepfile.schema.executor import Resources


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
