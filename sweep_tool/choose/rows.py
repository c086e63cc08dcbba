"""A row: one point of a sweep, with the status of its run and what it claims. Several points may share a run."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from sweep_tool.names import flatten
from sweep_tool.planning.run import Run, is_built_in, values_claimed
from sweep_tool.roles import Role, Roles
from sweep_tool.spec.schema.trainer import Trainer
from sweep_tool.store.files import short_hash
from sweep_tool.store.ledger import Status


def sources_of(trainer: Trainer) -> str:
    """Return a hash of everything that decides which metrics a finished run's logs give, and whether it diverged."""
    sources = trainer.metrics
    later = (sources.csv, tuple(sources.summary.items()))  # left out if unused, so that stored hashes still match
    return _hash(
        tuple(sources.patterns),
        sources.dicts,
        sources.tensorboard,
        sources.wandb,
        tuple(sorted(sources.rename.items())),
        tuple(sources.every.items()),
        trainer.diverged.pattern if trainer.diverged else None,
        *(later if any(later) else ()),
        *([sources.history] if sources.history else ()),
        *(["framework"] if sources.framework else ()),
    )


_hash = cache(short_hash)  # a large sweep asks for each of its runs


@dataclass(frozen=True, kw_only=True)
class Label:
    """What a row claims of its run, beyond what the run's id vouches for."""

    values: dict[str, Any]  # of the args that are at their defaults, and of the files that it picks by name
    steps: float | None  # the step at which the run should end
    sources: str  # how its metrics are read
    may_count_calls: bool  # its steps may be a count of wandb.log calls, not the trainer's own
    last_steps: dict[str, int]  # of the metrics that its trainer cannot report at the end
    is_built_in: bool = False
    data: str = ""  # stands for the args that may choose its data, which are those with text


def label_of(run: Run) -> Label:
    trainer = run.trainer
    return Label(
        values=values_claimed(trainer) | run.picked,
        steps=trainer.steps,
        sources=sources_of(trainer),
        may_count_calls=trainer.metrics.wandb,
        last_steps=trainer.metrics.last_step,
        is_built_in=is_built_in(run),
        data=_hash(repr([each for each in flatten(trainer.args or {}).values() if isinstance(each, str | list)])),
    )


@dataclass(slots=True, kw_only=True)
class Row:
    """As it is known from the index or from an earlier launch, without planning its run."""

    id: str
    params: dict[str, Any]
    status: Status
    is_trunk: bool = False
    is_current: bool = True  # the sweep file expands to it now
    known_label: Label | None = None
    roles: Roles | None = None  # of its parameters

    @property
    def label(self) -> Label | None:
        """None for a row of an earlier launch, which claims only what it was launched with."""
        return self.known_label

    @property
    def is_blocked(self) -> bool:
        """Whether it cannot start, because of what became of its parent."""
        return False

    @property
    def steps(self) -> float | None:
        if self.known_label:
            return self.known_label.steps
        return self.roles.amount(Role.STEPS, self.params) if self.roles else None

    @property
    def flops(self) -> float | None:
        return self.roles.flops(self.params) if self.roles else None


R = TypeVar("R", bound=Row)


def one_per_run(rows: Iterable[R]) -> list[R]:
    return list({row.id: row for row in rows}.values())
