"""Where each run leaves its trunk, and which runs can share one."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sweep_tool.errors import SweepError
from sweep_tool.language.expressions import Expression
from sweep_tool.language.values import is_number, map_text, merge_values
from sweep_tool.names import flatten
from sweep_tool.planning.plan import Plan
from sweep_tool.planning.points import Planner
from sweep_tool.planning.run import Run, recipe, run_id
from sweep_tool.sweepfile.axes import Cell, parse_key

_STEP = "${run.step}"


@dataclass(frozen=True)
class Fork:
    step: int  # where the run's cooldown begins
    trunk: Run  # trains up to that step, and saves
    start: Run  # the trunk cut to one step, whose id is equal for runs that train alike before their cooldowns


class Forks:
    """The forks of a sweep's runs, each worked out once."""

    def __init__(self, plan: Plan) -> None:
        """Raise SweepError unless points that differ only in budget can share a trunk."""
        self.planner, self.sweep = plan.planner, plan.sweep
        checked = _checked_forks(plan)
        self._by_run = {point.run.id: checked[point.cell] for point in plan.points}
        self._others: dict[str, list[Fork]] = {}
        lines: dict[str, list[Cell]] = defaultdict(list)  # the cells that share a trunk, whatever their free keys
        self._line_of: dict[Cell, list[Cell]] = {}
        for cell, fork in checked.items():
            own = self.sweep.without_free_keys(cell)
            lines[fork.start.id].append(own)
            self._line_of[own] = lines[fork.start.id]

    def of(self, cell: Cell, run: Run) -> Fork:
        if run.id not in self._by_run:
            self._by_run[run.id] = _find_fork(self.planner, cell, run)
        return self._by_run[run.id]

    def of_other_budgets(self, cell: Cell, run: Run) -> list[Fork]:
        """Return where the sweep's other budgets would leave this run's trunk, if they had its free keys."""
        if run.id not in self._others:
            own, fork = self.sweep.without_free_keys(cell), self.of(cell, run)
            free = tuple(setting for setting in cell if setting not in own)
            found = {}
            for other in self._line_of.get(own, ()):
                with suppress(SweepError):  # a point that has not been chosen must not stop one that has
                    point = self.planner.probe(other + free)
                    theirs = self.of(point.cell, point.run)
                    if theirs.start.id == fork.start.id and theirs.step != fork.step:
                        found[theirs.step] = theirs
            self._others[run.id] = list(found.values())
        return self._others[run.id]


def _trunk(run: Run, step: int) -> Run:
    def with_step(text: str) -> Any:
        return step if text == _STEP else text.replace(_STEP, str(step))

    assert run.trainer.branch
    args = merge_values(run.trainer.args, map_text(with_step, run.trainer.branch.trunk))
    trainer = run.trainer.model_copy(update={"args": args, "steps": step})
    counts = {name: count for name, count in run.counts.items() if name not in flatten(run.trainer.branch.trunk)}
    return run.model_copy(
        update={"id": run_id(trainer, run.resources, run.digests), "trainer": trainer, "metric": None, "counts": counts}
    )


def _find_fork(planner: Planner, cell: Cell, run: Run) -> Fork:
    """Work out where a run leaves its trunk. Raise SweepError if it cannot have one."""
    origin, branching = planner.sweep.file.origin("branch"), run.trainer.branch
    if branching is None:
        raise origin.error("this trainer does not say how its runs branch; set trainer.branch, or remove this")
    scope = planner.scope(cell)
    for condition in branching.requires:
        if not Expression(condition.rule, origin).evaluate(scope):
            raise origin.error(f"sharing a trunk would change the results: {condition.why}")
    step = Expression(branching.step, origin).evaluate(scope)
    if not (is_number(step) and int(step) == step and 0 < step <= (run.trainer.steps or step)):
        raise origin.error(f"the cooldown would begin at step {step!r}, which is not within the run")
    return Fork(int(step), trunk=_trunk(run, int(step)), start=_trunk(run, 1))


def _checked_forks(plan: Plan) -> dict[Cell, Fork]:
    origin, key = plan.sweep.file.origin("branch"), parse_key(plan.sweep.spec.branch or "")
    budget = ".".join(key)
    if not all(budget in point.params for point in plan.points):
        raise origin.error(f"'{budget}' is not a parameter of every point")
    forks = {}
    starts: dict[frozenset[Any], Run] = {}  # by the settings apart from the budget
    for point in plan.points:
        fork = forks[point.cell] = _find_fork(plan.planner, point.cell, point.run)
        other = starts.setdefault(frozenset(setting for setting in point.cell if setting.key != key), fork.start)
        if other.id != fork.start.id:
            names = ", ".join(_differences(fork.start, other))
            raise origin.error(
                f"sharing a trunk would change the results: {names} depends on {budget}; make it the same for all"
            )
    return forks


def _differences(first: Run, second: Run) -> list[str]:
    ours, theirs = (flatten(recipe(run.trainer, run.resources, run.digests)) for run in (first, second))
    return sorted(name.removeprefix("args.") for name in {*ours, *theirs} if ours.get(name) != theirs.get(name))
