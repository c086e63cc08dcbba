"""The units in which a run's cost is counted. To add one, write a `Cost` and give it a line in `COSTS`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple


class Work(NamedTuple):
    """What a run is planned to do, or has done."""

    params: Mapping[str, Any]
    flops: float | None  # of the whole run
    share: float = 1.0  # of the run; less than 1 if it has stopped for good before its end
    gpu_hours: float = 0.0  # as measured so far


class Cost(ABC):
    """Its name in `COSTS` is its key under `budget`."""

    @abstractmethod
    def of(self, work: Work) -> float: ...


class Flops(Cost):
    def of(self, work: Work) -> float:
        """Runs whose FLOPs are unknown count alike."""
        return work.share * work.flops if work.flops else 1.0


class GpuHours(Cost):
    def of(self, work: Work) -> float:
        return work.gpu_hours


class RunCount(Cost):
    def of(self, work: Work) -> float:
        return 1.0


COSTS: dict[str, Cost] = {"flops": Flops(), "gpu_hours": GpuHours(), "runs": RunCount()}

Amounts = Mapping[str, float]  # by unit. One that is left out is 0.


def cost_of_all(works: Iterable[Work]) -> dict[str, float]:
    works = list(works)
    return {unit: sum(map(cost.of, works), 0.0) for unit, cost in COSTS.items()}
