"""The stopping rules, and applying them to a worker's runs."""

import logging
import time
from functools import partial
from typing import TYPE_CHECKING

from sweep_tool.attempt.supervisor import Supervisor
from sweep_tool.store.launches import Launch
from sweep_tool.sweepfile.schema.sections import StopSection
from sweep_tool.worker.stopping.behind import Behind
from sweep_tool.worker.stopping.pruner import Pruned
from sweep_tool.worker.stopping.rule import Rule
from sweep_tool.worker.stopping.stays_nan import StaysNan
from sweep_tool.worker.worker import Watcher, Worker

if TYPE_CHECKING:
    pass

log = logging.getLogger("submitit")

RULES: list[type[Rule]] = [StaysNan, Pruned, Behind]  # if several stop a run, the first gives the reason
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 15.0


class StoppingRules(Watcher):
    def __init__(self, worker: Worker) -> None:
        super().__init__(worker)
        self.rules: dict[Launch, list[Rule]] = {}
        self.last_look = 0.0
        self.duration = 0.0  # of that look

    def tick(self) -> None:
        """Stop the runs that a rule gives up on. This takes at most about a tenth of the worker's time."""
        began = time.monotonic()
        running = [
            each for each in self.worker.active if each.exited is None and began > each.started + _SHORTEST_PAUSE
        ]
        if not running:
            return
        age = began - max(each.started for each in running)  # a run that has lasted is looked at less often
        if began < self.last_look + max(10 * self.duration, min(_LONGEST_PAUSE, max(_SHORTEST_PAUSE, age / 10))):
            return
        is_first_look = any(each.task.launch not in self.rules for each in running)  # which has to load and plan
        for launch in {each.task.launch for each in running}:
            self._apply_to(launch, {each.task.run.id: each for each in running if each.task.launch is launch})
        self.last_look, self.duration = began, 0.0 if is_first_look else time.monotonic() - began

    def _apply_to(self, launch: Launch, running: dict[str, Supervisor]) -> None:
        if launch not in self.rules:
            self.rules[launch] = [rule(launch, partial(self.worker.steering, launch)) for rule in RULES]
        for rule in self.rules[launch]:
            try:
                settings = StopSection.model_construct(**launch.stop_rules().section)
                for id, note in rule.losers([each.task for each in running.values()], settings).items():
                    running[id].stop(note)
            except Exception:  # the worker must outlive any fault of a rule, or its healthy runs would end too
                log.warning("Cannot apply the stopping rule %s", type(rule).__name__, exc_info=True)
