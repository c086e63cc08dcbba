"""Stops the runs that a strategy has given up on, as `search` does with a pruner."""

from collections.abc import Sequence

from sweep_tool.attempt.supervisor import Task
from sweep_tool.store.records import State, StopNote
from sweep_tool.sweepfile.schema.sections import StopSection
from sweep_tool.worker.stopping.rule import Rule


class Pruned(Rule):
    def losers(self, running: Sequence[Task], settings: StopSection) -> dict[str, StopNote]:
        if not (self.launch.manifest.steered and self.launch.manifest.prunes):
            return {}
        ids = self.steering().losers([task.run.id for task in running])
        return dict.fromkeys(ids, StopNote(State.PRUNED, "worse than other trials at this stage"))
