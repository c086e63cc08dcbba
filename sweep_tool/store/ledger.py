"""A sweep as the store has it at one moment. This is plain data: `run/reader.py` fills it, and `decide` reads it."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from sweep_tool.costs import COSTS, Work
from sweep_tool.store.launches import StopRules
from sweep_tool.store.receipts import Acceptance, Receipt
from sweep_tool.store.records import State, Step, Timed
from sweep_tool.store.runs import RunRecord

Curve = Sequence[tuple[Step, float]]


@dataclass(slots=True)
class Status:
    state: State
    reason: str | None
    record: RunRecord
    wanted: bool = False  # some launch means to go on with it
    served: bool = False  # and has a worker that can


NOT_STARTED = Status(State.NEW, None, RunRecord())


class Charge(NamedTuple):
    """What a run that has started or is queued counts for in the budget."""

    work: Work
    is_done: bool = False
    is_under_way: bool = False
    is_trunk: bool = False
    resources: Mapping[str, Any] = {}
    timed: Timed | None = None

    @property
    def flops(self) -> float:
        return COSTS["flops"].of(self.work)


@dataclass(frozen=True, kw_only=True)
class OpenLaunch:
    """An earlier launch that still wants runs."""

    id: str
    file: str
    overrides: Sequence[str] = ()
    texts: Mapping[str, str] = field(default_factory=dict)  # of its sweep files, by their paths in the project
    stop_rules: StopRules = field(default_factory=StopRules)
    is_steered: bool = False  # its strategy adds runs as results come in
    is_superseded: bool = False
    is_a_descendants: bool = False  # it is of a later sweep of a chain, and chooses this sweep's runs too


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What finished runs received, and what has become of that since. `choose/caveats.py` judges rows by it."""

    receipts: Mapping[str, Receipt] = field(default_factory=dict)  # by name. One that is damaged is left out.
    foreign: Set[str] = frozenset()  # the receipts of runs that another project trained, with other code
    # The receipts whose code and settings files match the project now. It is empty unless own and unpacked runs mix.
    up_to_date: Set[str] = frozenset()
    # The digest that each settings file has now, by its path and its digest then. None if it cannot be read.
    settings: Mapping[tuple[str, str], str | None] = field(default_factory=dict)
    images: Mapping[str, str] = field(default_factory=dict)  # likewise; empty for an image that is no file
    parents_ended: Mapping[str, float] = field(default_factory=dict)  # by id
    accepted: Sequence[Acceptance] = ()


@dataclass(frozen=True, kw_only=True)
class Ledger:
    statuses: Mapping[str, Status] = field(default_factory=dict)  # by id. Any other run has not started, unless unread.
    unread: Set[str] = frozenset()  # the store's other runs. A decision that asks about one says so.
    choices: Mapping[str, str] = field(default_factory=dict)  # that the sweep's strategies have recorded, by name
    evidence: Evidence = field(default_factory=Evidence)
    choices_folder: str = ""  # for messages
    # The rest is read only where a decision can depend on it.
    charges: Mapping[str, Charge] = field(default_factory=dict)
    saved: Mapping[str, bool] = field(default_factory=dict)  # whether each done run's folder holds anything
    unpacked: Set[str] = frozenset()  # the done runs whose folders stayed behind when they were packed
    curves: Mapping[str, Curve] = field(default_factory=dict)  # of the sweep's metric
    known: Mapping[Path, Sequence[dict[str, Any]]] = field(default_factory=dict)  # the done runs of `target.known`
    launches: Sequence[OpenLaunch] = ()
    parent: "Ledger | None" = None

    def status(self, run_id: str) -> Status:
        return self.statuses.get(run_id, NOT_STARTED)

    def of(self, generations_up: int) -> "Ledger":
        return self.parent.of(generations_up - 1) if generations_up and self.parent else self
