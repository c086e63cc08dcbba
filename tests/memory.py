"""A ledger that is held in memory, and a worker's part played against it. No decision can lean on a store here."""

import math

from sweep_tool.choose.decide import Question, decide
from sweep_tool.costs import Work
from sweep_tool.store.ledger import Charge, Ledger, Status
from sweep_tool.store.records import Ending, State
from sweep_tool.store.runs import RunRecord


def ended(state=State.DONE, *, steps=None, **fields):
    """The status of a run whose last attempt has ended. Its keywords are its metrics, or fields of its `Ending`."""
    own = {name: fields.pop(name) for name in list(fields) if name in Ending.__annotations__}
    ending = Ending(state, 1, metrics={name: [value, steps] for name, value in fields.items()}, **own)
    return Status(state, ending.reason, RunRecord(1, ending))


class Memory:
    def __init__(self, loss_of):
        """`loss_of(args)` may give NaN for a run that diverges, or None for one that fails."""
        self.loss_of = loss_of
        self.queued = {}  # every member that was started, by its run's id
        self.losses = {}
        self.choices = {}

    def _status(self, id, metric):
        loss = self.losses[id]
        if loss is None:
            return ended(State.FAILED)
        return ended(State.DIVERGED if math.isnan(loss) else State.DONE, **{"loss": loss, metric: loss})

    def charges(self):
        return {
            id: Charge(
                Work(member.params, member.run.flops, gpu_hours=(member.run.flops or 1.0) / 1e18 * (id in self.losses)),
                is_done=self.losses.get(id) is not None and not math.isnan(self.losses[id]),
                is_under_way=id not in self.losses,
                is_trunk=member.is_trunk,
            )
            for id, member in self.queued.items()
            if not member.run.is_outside_budget
        }

    def ledger(self, plan):
        metric = plan.sweep.spec.metric.name if plan.sweep.spec.metric else "loss"
        return Ledger(
            statuses={id: self._status(id, metric) for id in self.losses},
            choices=dict(self.choices),
            charges=self.charges(),
            saved=dict.fromkeys(self.losses, True),
        )

    def decide(self, plan, **question):
        return decide(plan, self.ledger(plan), Question(**question))


def drive(plan, memory, groups=None, *, at_once=None, check=lambda question, decision: None):
    """Go on until nothing more is wanted, finishing `at_once` runs between looks. Return the last exchange."""
    for _ in range(2000):
        question = Question(groups=groups, looks_ahead=True, has_wanted=set(memory.queued))
        decision = decide(plan, memory.ledger(plan), question)
        check(question, decision)
        assert not memory.choices.keys() & {choice.name for choice in decision.choices}
        memory.choices.update(decision.choices)
        if decision.choices:
            continue
        for member in decision.to_start:
            assert all(memory.losses[id] is not None for id in member.run.needs)
            memory.queued[member.run.id] = member
        waiting = [member.run for id, member in memory.queued.items() if id not in memory.losses]
        if not waiting:
            return question, decision
        memory.losses.update({run.id: memory.loss_of(run.trainer.args) for run in waiting[:at_once]})
    raise AssertionError("it never ended")
