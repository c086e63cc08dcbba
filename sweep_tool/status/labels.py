"""A row's label: what it claims of its run, beyond what the run's id vouches for."""

from dataclasses import dataclass
from typing import Any

from sweep_tool.capture.sources import sources_of
from sweep_tool.planning.run import Run
from sweep_tool.planning.unhashed import values_claimed


@dataclass(frozen=True, kw_only=True)
class Label:
    values: dict[str, Any]  # of the args that are left out of the id because they equal their defaults
    steps: float | None  # the step at which the run should end
    sources: str  # how its metrics are read
    may_count_calls: bool  # its steps may be a count of wandb.log calls, not the trainer's own
    last_steps: dict[str, int]  # of the metrics that its trainer cannot report at the end


def label_of(run: Run) -> Label:
    trainer = run.trainer
    return Label(
        values=values_claimed(trainer),
        steps=trainer.steps,
        sources=sources_of(trainer),
        may_count_calls=trainer.metrics.wandb,
        last_steps=trainer.metrics.last_step,
    )
