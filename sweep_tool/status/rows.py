"""A row whose run has been planned, so that it can be started."""

from dataclasses import dataclass, replace

from sweep_tool.choose.rows import Label, Row, label_of
from sweep_tool.choose.strategy import Hold, Member
from sweep_tool.planning.run import Run
from sweep_tool.store.ledger import Status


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
