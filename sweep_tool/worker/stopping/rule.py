"""What a stopping rule is asked, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from sweep_tool.attempt.supervisor import Task
from sweep_tool.store.launches import Launch
from sweep_tool.store.records import StopNote
from sweep_tool.sweepfile.schema.sections import StopSection

if TYPE_CHECKING:
    from sweep_tool.worker.steering import Steering


class Rule(ABC):
    """A worker makes one for each launch, and keeps it while it has runs of that launch."""

    def __init__(self, launch: Launch, steering: Callable[[], "Steering"]) -> None:
        """`steering` plans the launch's sweep, which takes time."""
        self.launch = launch
        self.steering = steering

    @abstractmethod
    def losers(self, running: Sequence[Task], settings: StopSection) -> dict[str, StopNote]:
        """Return, by id, the runs that should stop, each with its state and the reason.

        A DIVERGED run is finished. A PRUNED one resumes once no rule is set that prunes. `store.metrics.latest` reads
        a task's recent reports.
        """
