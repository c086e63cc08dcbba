"""A row: one point of a sweep, with the status of its run. Several points may share a run."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from sweep_tool.choose.strategy import Hold, Member
from sweep_tool.planning.run import Run, values_claimed
from sweep_tool.roles import Role, Roles
from sweep_tool.run.metrics.capture import sources_of
from sweep_tool.store.ledger import Status

# A row's label: what it claims of its run, beyond what the run's id vouches for.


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


# The main part.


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


@dataclass(slots=True, kw_only=True)
class PlannedRow(Row):
    member: Member

    @property
    def run(self) -> Run:
        return self.member.run

    @property
    def hold(self) -> Hold | None:
        return self.member.hold

    @property
    def is_blocked(self) -> bool:
        return bool(self.hold and self.hold.is_blocked)

    @classmethod
    def from_member(cls, member: Member, status: Status) -> "PlannedRow":
        return cls(
            id=member.run.id,
            params=member.params,
            status=replace(status, reason=member.hold.reason) if member.hold and not status.reason else status,
            is_trunk=member.is_trunk,
            member=member,
        )

    @property
    def label(self) -> Label:
        if self.known_label is None:
            self.known_label = label_of(self.run)
        return self.known_label

    @property
    def steps(self) -> float | None:
        return self.run.trainer.steps

    @property
    def flops(self) -> float | None:
        return self.run.flops


R = TypeVar("R", bound=Row)


def one_per_run(rows: Iterable[R]) -> list[R]:
    return list({row.id: row for row in rows}.values())
