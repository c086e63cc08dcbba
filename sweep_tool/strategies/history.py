"""What a strategy may know: the results so far, and the choices that were recorded."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from sweep_tool.laws.table.seeds import mean_over_seeds
from sweep_tool.planning.run import Run
from sweep_tool.store.files import names_in
from sweep_tool.store.metrics import curve
from sweep_tool.store.records import State, Step
from sweep_tool.store.runs import RunRecord
from sweep_tool.store.state import state_of
from sweep_tool.store.store import Store
from sweep_tool.strategies.budget import Charge

TRUNK = "trunk"  # the parameter that marks a trunk, and holds the step that it trains to
UNDER_WAY = (State.NEW, State.RUNNING, State.INTERRUPTED)
OF_PARENT = "parent/"  # begins the name of a choice that belongs to the parent sweep
_MANY = 200  # runs, past which one listing of the store is quicker than looking for each
_NOT_STARTED = RunRecord()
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


class History(Protocol):
    def outcome(self, run: Run) -> Outcome:
        """Return a run's state and metric. The value is None if a done run never reported this sweep's metric."""

    def curve(self, run: Run) -> list[tuple[Step, float]]:
        """Return each report of the sweep's metric so far, with its step."""

    def metrics(self, run: Run) -> dict[str, Any]:
        """Return the last value of each metric of a finished run."""

    def charges(self) -> dict[str, Charge]:
        """Return, by id, the runs that count against the budget of a strategy that keeps it."""

    def has_checkpoint(self, run: Run) -> bool:
        """Say whether a run is done and its folder can still be continued from."""

    def has_folder(self, run: Run) -> bool:
        """Say whether a run's folder is still there, even if its trainer saved nothing."""

    def of_parent(self) -> "History":
        """Return the history of the sweep that `from` names."""

    def results_of(self, file: Path) -> list[dict[str, Any]]:
        """Return the parameters and the metrics of each done run of another sweep file."""

    def choice(self, name: str) -> str | None:
        """Return a recorded choice, or None if it has not been made."""

    def place_of(self, name: str) -> str:
        """Say where a choice is kept, for a message."""


def over_seeds(outcomes: Sequence[Outcome]) -> Outcome:
    """Combine the seeds of one setting. It has the worst of their states, and their mean once all are done."""
    states = {outcome.state for outcome in outcomes}
    for state in _WORST_FIRST:
        if state in states:
            return Outcome(state)
    values = [outcome.value for outcome in outcomes if outcome.value is not None]
    if len(values) < len(outcomes):  # another sweep finished a run, and it did not report this sweep's metric
        return Outcome(State.FAILED)
    average = mean_over_seeds(values)
    return Outcome(State.DONE, average.mean) if average.is_stable else Outcome(State.DIVERGED)


class StoredHistory:
    """One look at the store. Each run is read once, so that a strategy sees nothing change under it."""

    def __init__(
        self,
        store: Store,
        sweep: str,
        read: Callable[[Run], RunRecord],
        charges: Callable[[], dict[str, Charge]],
        results_of: Callable[[Path], list[dict[str, Any]]],
        parent: "StoredHistory | None" = None,
    ) -> None:
        """`read` gives a run's record as this sweep sees it, with the metrics of the sweep's own patterns."""
        self.store = store
        self.choices = store.choices(sweep)
        self._parent = parent
        self._read = read
        self._records: dict[str, RunRecord] = {}
        self._present = cache(store.run_ids)
        self.charges = cache(charges)
        self._results_of = cache(results_of)

    def read(self, run: Run) -> RunRecord:
        if run.id not in self._records:
            is_absent = len(self._records) > _MANY and run.id not in self._present()
            self._records[run.id] = _NOT_STARTED if is_absent else self._read(run)
        return self._records[run.id]

    def started(self) -> dict[str, RunRecord]:
        """Return the records that have been read so far, of those runs that have begun."""
        return {id: record for id, record in self._records.items() if record.attempts or record.ending}

    def outcome(self, run: Run) -> Outcome:
        record = self.read(run)
        state = state_of(record, run.metric).state
        if state != State.DONE or not record.ending:
            return Outcome(state)
        if run.metric is None:  # nothing to compare by, so all done runs tie
            return Outcome(state, 0.0)
        value, _ = record.ending.metrics.get(run.metric, (None, None))
        return Outcome(state, value if isinstance(value, int | float) else None)

    def curve(self, run: Run) -> list[tuple[Step, float]]:
        rows = curve(self.store.last_attempt(run.id, self.read(run)))
        reports = ((step, values.get(run.metric or "")) for step, values in rows)
        return [(step, value) for step, value in reports if isinstance(value, int | float)]

    def metrics(self, run: Run) -> dict[str, Any]:
        ending = self.read(run).ending
        return {name: value for name, (value, _) in ending.metrics.items()} if ending else {}

    def has_checkpoint(self, run: Run) -> bool:
        is_done = state_of(self.read(run)).state == State.DONE
        return is_done and bool(names_in(self.store.work_folder(run.id)))

    def has_folder(self, run: Run) -> bool:
        return self.store.work_folder(run.id).is_dir()

    def results_of(self, file: Path) -> list[dict[str, Any]]:
        return self._results_of(file)

    def of_parent(self) -> "StoredHistory":
        assert self._parent
        return self._parent

    def choice(self, name: str) -> str | None:
        return self.choices.read(name)

    def record(self, choices: Iterable[tuple[str, str]]) -> None:
        """Write choices in order, each under the sweep that it belongs to. A strategy never calls this."""
        own, inherited = [], []
        for name, text in choices:
            if name.startswith(OF_PARENT):
                inherited.append((name.removeprefix(OF_PARENT), text))
            else:
                own.append((name, text))
        if inherited:
            self.of_parent().record(inherited)
        self.choices.record_in_order(own)

    def place_of(self, name: str) -> str:
        return str(self.choices.folder / name)
