"""A history that is held in memory, and a worker's part played against it. No strategy can lean on a store here."""

import math

from sweep_tool.store.records import State
from sweep_tool.strategies.budget import Charge
from sweep_tool.strategies.history import Outcome


class Memory:
    def __init__(self, loss_of):
        """`loss_of(args)` may give NaN for a run that diverges, or None for one that fails."""
        self.loss_of = loss_of
        self.queued = {}  # every member that was started, by its run's id
        self.losses = {}
        self.choices = {}
        self._charged = None, {}  # the runs and losses at the last call, with the answer

    def outcome(self, run):
        if run.id not in self.losses:
            return Outcome(State.NEW)
        loss = self.losses[run.id]
        if loss is None:
            return Outcome(State.FAILED)
        return Outcome(State.DIVERGED) if math.isnan(loss) else Outcome(State.DONE, loss)

    def metrics(self, run):
        return {"loss": self.losses[run.id]}

    def charges(self):
        if self._charged[0] != (self.queued, self.losses):  # a strategy asks for each of its candidates
            self._charged = (dict(self.queued), dict(self.losses)), self._charges()
        return self._charged[1]

    def _charges(self):
        return {
            id: Charge(
                flops=member.run.flops or 1.0,
                gpu_hours=(member.run.flops or 1.0) / 1e18 * (id in self.losses),
                is_done=self.outcome(member.run).state == State.DONE,
                is_under_way=id not in self.losses,
                is_trunk=member.is_trunk,
            )
            for id, member in self.queued.items()
            if not member.run.is_outside_budget
        }

    def curve(self, run):
        return []

    def has_checkpoint(self, run):
        return self.outcome(run).state == State.DONE

    def results_of(self, file):
        return []

    def choice(self, name):
        return self.choices.get(name)

    def place_of(self, name):
        return name


def drive(design, history, groups=None, *, at_once=None, check=lambda request, expansion: None):
    """Go on until nothing more is wanted, finishing `at_once` runs between looks. Return the last exchange."""
    request = design.request(groups, looks_ahead=True)
    for _ in range(2000):
        expansion = design.strategy.expand(request, history)
        check(request, expansion)
        assert not history.choices.keys() & {choice.name for choice in expansion.choices}
        history.choices.update(expansion.choices)
        if expansion.choices:
            continue
        for member in expansion.members:
            if member.is_ready and member.run.id not in history.losses:
                assert member.run.parent is None or history.losses[member.run.parent] is not None
                history.queued.setdefault(member.run.id, member)
        waiting = [member.run for id, member in history.queued.items() if id not in history.losses]
        if not waiting:
            return request, expansion
        history.losses.update({run.id: history.loss_of(run.trainer.args) for run in waiting[:at_once]})
    raise AssertionError("it never ended")
