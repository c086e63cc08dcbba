"""What a strategy may know: the results so far, and the choices that were recorded."""

import copy
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sweep_tool.choose.caveats import Examiner
from sweep_tool.choose.rows import Row, label_of
from sweep_tool.laws.table.seeds import mean_over_seeds
from sweep_tool.planning.run import Run
from sweep_tool.store.ledger import Ledger
from sweep_tool.store.records import FINISHED, State
from sweep_tool.store.runs import RunRecord
from sweep_tool.store.state import state_of

TRUNK = "trunk"  # the parameter that marks a trunk, and holds the step that it trains to
UNDER_WAY = (State.NEW, State.RUNNING, State.INTERRUPTED)
OF_PARENT = "parent/"  # begins the name of a choice that belongs to the parent sweep
_WORST_FIRST = (
    State.FAILED,
    State.CANCELLED,
    State.PRUNED,
    State.DIVERGED,
    State.RUNNING,
    State.INTERRUPTED,
    State.NEW,
)


class Outcome(NamedTuple):
    state: State
    value: float | None = None  # of the sweep's metric, once the state is done
    is_held: bool = False  # it has finished, and its row does not count. It is then done, without a value.


class History:
    """A ledger, with the questions that strategies put to it during one decision."""

    def __init__(self, ledger: Ledger, outdated: Collection[str] = ()) -> None:
        """The `outdated` runs are of another version than others of their sweep."""
        self.ledger, self.outdated = ledger, outdated
        self.unread: dict[str, Run] = {}  # the runs that were asked about, and that the ledger lacks
        self.parent = History(ledger.parent, outdated) if ledger.parent else None
        self._outcomes: dict[tuple[str, str | None], Outcome] = {}
        self._examiners: dict[str | None, Examiner] = {}  # by metric
        self._assumed: Mapping[str, State] = {}

    def assuming(self, states: Mapping[str, State]) -> "History":
        """Return the history in which these runs have these states."""
        changed = copy.copy(self)
        changed._assumed = states
        return changed

    def record(self, run: Run) -> RunRecord:
        if run.id in self.ledger.unread:
            self.unread[run.id] = run
        return self.ledger.status(run.id).record

    def outcome(self, run: Run) -> Outcome:
        """Return a run's state and metric. The value is None if a done run never reported this sweep's metric."""
        if run.id in self._assumed:
            return Outcome(self._assumed[run.id])
        if (run.id, run.metric) not in self._outcomes:
            outcome = _outcome(self.record(run), run.metric)
            is_held = outcome.state in FINISHED and (run.id in self.outdated or not self._counts(run))
            self._outcomes[run.id, run.metric] = Outcome(State.DONE, is_held=True) if is_held else outcome
        return self._outcomes[run.id, run.metric]

    def row(self, run: Run) -> Row:
        return Row(id=run.id, params={}, status=self.ledger.status(run.id), known_label=label_of(run))

    def _counts(self, run: Run) -> bool:
        if run.metric not in self._examiners:
            rows = [Row(id=id, params={}, status=status) for id, status in self.ledger.statuses.items()]
            self._examiners[run.metric] = Examiner(self.ledger.evidence, run.metric, rows)
        return self._examiners[run.metric].counts(self.row(run))

    def metrics(self, run: Run) -> dict[str, Any]:
        """Return the last value of each metric of a finished run."""
        ending = self.record(run).ending
        return {name: value for name, (value, _) in ending.metrics.items()} if ending else {}

    def has_checkpoint(self, run: Run) -> bool:
        """Say whether a run is done and its folder can still be continued from."""
        return state_of(self.record(run)).state == State.DONE and self.ledger.saved.get(run.id, False)

    def of_parent(self) -> "History":
        assert self.parent
        return self.parent

    def choice(self, name: str) -> str | None:
        return self.ledger.choices.get(name)

    def place_of(self, name: str) -> str:
        """Say where a choice is kept, for a message."""
        return os.path.join(self.ledger.choices_folder, name)


def _outcome(record: RunRecord, metric: str | None) -> Outcome:
    state = state_of(record, metric).state
    if state != State.DONE or not record.ending:
        return Outcome(state)
    if metric is None:  # nothing to compare by, so all done runs tie
        return Outcome(state, 0.0)
    value, _ = record.ending.metrics.get(metric, (None, None))
    return Outcome(state, value if isinstance(value, int | float) else None)


def over_seeds(outcomes: Sequence[Outcome]) -> Outcome:
    """Combine the seeds of one setting. It has the worst of their states, and their mean once all are done."""
    states = {outcome.state for outcome in outcomes}
    for state in _WORST_FIRST:
        if state in states:
            return Outcome(state)
    values = [outcome.value for outcome in outcomes if outcome.value is not None]
    if len(values) < len(outcomes):  # a row is held, or another sweep's run did not report this sweep's metric
        return Outcome(State.FAILED)
    average = mean_over_seeds(values)
    return Outcome(State.DONE, average.mean) if average.is_stable else Outcome(State.DIVERGED)
