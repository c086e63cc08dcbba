"""What a strategy is asked, and what it answers.

Strategies nest. Each gets cells, which are points that may still lack their free keys. It adds the keys that it
chooses, and asks the strategy inside it to expand the result. The innermost is the grid, which turns a cell into a run.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from sweep_tool.choose.history import History, Outcome, over_seeds
from sweep_tool.choose.prediction import Prediction
from sweep_tool.planning.plan import Plan
from sweep_tool.planning.points import Planner, Point
from sweep_tool.planning.run import Run
from sweep_tool.roles import Role
from sweep_tool.spec.axes import Cell
from sweep_tool.spec.language.values import Key
from sweep_tool.spec.strategy_sections import FreeKey
from sweep_tool.store.records import State


def _full_price(member: "Member") -> float:
    return member.run.flops or 1.0  # runs whose FLOPs are unknown cost alike


@dataclass(frozen=True, kw_only=True)
class Request:
    cells: Sequence[Cell]
    groups: Collection[str] | None = None  # if given, only these walks, studies or branches are wanted
    looks_ahead: bool = False  # whether to draw new proposals, which is slow and of no use to a mere status
    wants_only_runs: bool = False  # whether notes may be left out, as when another sweep reads the results
    beyond: frozenset[Cell] = frozenset()  # cells beyond the grid: no rule excludes them, and each gets only one run
    closed: frozenset[Cell] = frozenset()  # cells that may start no more runs, so the best so far stands for each
    price: Callable[["Member"], float] = _full_price  # the FLOPs that a run would add, after what it shares

    def includes(self, group: str) -> bool:
        return self.groups is None or group in self.groups

    def about(self, cells: Sequence[Cell]) -> "Request":
        """Return the request to pass inwards. It names no groups, since the caller has narrowed already."""
        return replace(self, cells=cells, groups=None)


class Hold(NamedTuple):
    """Why a run cannot start yet, for the user."""

    reason: str
    is_blocked: bool = False  # waiting will not help
    is_about_folder: bool = False  # the run that it would start from is done, but its folder has been removed


@dataclass(slots=True, kw_only=True)
class Member:
    """A run that a strategy wants, or has had."""

    params: dict[str, Any]  # with the columns that strategies add, such as `best`
    run: Run
    cell: Cell  # with every free key set
    group: str  # the walk, study or branch that it belongs to
    is_ready: bool = True  # false while it waits for another run, or for a choice to be recorded
    is_trunk: bool = False  # it is run only for others to continue from, and is no row of the results
    hold: Hold | None = None


class Choice(NamedTuple):
    """A decision that later results would change, so the caller must record it before acting on it."""

    name: str  # a relative path
    text: str


@dataclass
class Expansion:
    """A cell that is in neither `best` nor `undecided` is excluded by a `where` rule, or by the request's groups."""

    members: list[Member] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)  # to record in order; each may rest on those before it
    best: dict[Cell, Run] = field(default_factory=dict)  # the run whose result stands for each cell
    undecided: dict[Cell, State] = field(default_factory=dict)  # running while the choice goes on; else why it stopped
    to_come: dict[Cell, float] = field(default_factory=dict)  # runs beyond its members that a cell may still need
    prediction: Prediction | None = None
    of_ancestors: dict[str, Prediction] = field(default_factory=dict)  # the predictions of a chain's earlier sweeps

    def outcome(self, seeds: Iterable[Cell], history: History) -> Outcome | None:
        """Return the result of one setting over its seeds, or None if it is excluded."""
        outcomes = []
        for cell in seeds:
            if cell in self.best:
                outcomes.append(history.outcome(self.best[cell]))
            elif cell in self.undecided:
                outcomes.append(Outcome(self.undecided[cell]))
        return over_seeds(outcomes) if outcomes else None


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What the rest of sweep needs to know about a strategy, so that it never has to ask which one it has."""

    prunes: bool = False  # it stops runs early, and does not want them resumed
    shares_training: bool = False  # some of its runs continue from others
    keeps_budget: bool = False  # it wants only runs that the budget allows, so nothing else need hold them back
    runs_per_cell: int = 1  # the fewest that a cell takes if nothing is predicted
    columns: tuple[str, ...] = ()  # parameters that it adds, and that tell its rows apart
    shapes: tuple[str, ...] = ()  # the resources, as JSON, of runs that it may add beyond the plan's points
    faults: tuple[str, ...] = ()  # for which it must not be launched, although its stored runs can be read
    outlook: str = ""  # how long it will keep adding runs, as the end of a sentence


class Strategy(ABC):
    @property
    @abstractmethod
    def traits(self) -> Traits: ...

    @abstractmethod
    def expand(self, request: Request, history: History) -> Expansion:
        """Return the runs that are wanted now. The same arguments give the same answer, and nothing is written."""

    def losers(self, request: Request, history: History, judged: dict[str, int]) -> list[str]:
        """Return the ids of running runs that should stop early.

        `judged` has each running run's id, with the last step at which it was judged. This brings it up to date.
        """
        return []


class Wrapper(Strategy):
    """A strategy that a section of the sweep file puts around another."""

    def __init__(self, plan: Plan, inner: Strategy) -> None:
        """Raise SweepError if the strategy cannot work on this plan."""
        self.plan = plan
        self.inner = inner

    @staticmethod
    def first_value(planner: Planner, key: FreeKey, cell: Cell) -> Any:
        """Return a value at which one of this strategy's keys can be checked before any is chosen."""
        raise NotImplementedError("this strategy chooses no key")

    def losers(self, request: Request, history: History, judged: dict[str, int]) -> list[str]:
        return self.inner.losers(request, history, judged)

    def describe(self, cell: Cell) -> str:
        """Name a cell for a message, by the values that the sweep's axes give it."""
        point = self.plan.planner.probe(cell)
        left_out = {*self.plan.roles.names(Role.SEED), *(key.name for key in self.plan.sweep.free)}
        names = [setting.name for setting in point.cell if setting.name not in left_out]
        return " ".join(f"{name}={point.params.get(name)}" for name in names) or "the sweep"


def by_setting(cells: Iterable[Cell], seeds: Container[Key]) -> list[list[Cell]]:
    """Group together the cells that differ only in their seeds."""
    groups: dict[Cell, list[Cell]] = {}
    for cell in cells:
        without_seed = tuple(setting for setting in cell if setting.key not in seeds)
        groups.setdefault(without_seed, []).append(cell)
    return list(groups.values())


# The innermost strategy, and the only one of a plain sweep: each cell is one run.


class Grid(Strategy):
    """It ignores a request's groups: `branch` needs to see the other runs too, to continue from their trunks."""

    def __init__(self, plan: Plan) -> None:
        self.planner = plan.planner
        self.planned: dict[Cell, Point | None] = {point.cell: point for point in plan.points}

    @property
    def traits(self) -> Traits:
        spec = self.planner.sweep.spec
        return Traits(prunes=spec.stop.prunes, outlook="until the budget is spent" * ("gpu_hours" in spec.budget))

    def expand(self, request: Request, history: History) -> Expansion:
        expansion = Expansion()
        for cell in request.cells:
            if cell not in self.planned:
                self.planned[cell] = self.planner.probe(cell) if cell in request.beyond else self.planner.point(cell)
            if point := self.planned[cell]:
                expansion.members.append(Member(params=point.params, run=point.run, cell=cell, group=point.run.id))
                expansion.best[cell] = point.run
        return expansion
