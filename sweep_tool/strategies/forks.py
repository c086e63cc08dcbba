"""Where each run leaves its trunk, and which runs can share one."""

from dataclasses import dataclass
from typing import Any

from sweep_tool.language.expressions import Expression
from sweep_tool.language.values import flatten, is_number, map_text, merge_values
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


def _trunk(run: Run, step: int) -> Run:
    def with_step(text: str) -> Any:
        return step if text == _STEP else text.replace(_STEP, str(step))

    assert run.trainer.branch
    args = merge_values(run.trainer.args, map_text(with_step, run.trainer.branch.trunk))
    trainer = run.trainer.model_copy(update={"args": args, "steps": step})
    return run.model_copy(
        update={"id": run_id(trainer, run.resources, run.digests), "trainer": trainer, "metric": None}
    )


def find_fork(planner: Planner, cell: Cell, run: Run) -> Fork:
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


def checked_forks(plan: Plan) -> dict[Cell, Fork]:
    """Find the fork of each point. Raise SweepError unless points that differ only in budget can share a trunk."""
    origin, key = plan.sweep.file.origin("branch"), parse_key(plan.sweep.spec.branch or "")
    budget = ".".join(key)
    if not all(budget in point.params for point in plan.points):
        raise origin.error(f"'{budget}' is not a parameter of every point")
    forks = {}
    starts: dict[frozenset[Any], Run] = {}  # by the settings apart from the budget
    for point in plan.points:
        fork = forks[point.cell] = find_fork(plan.planner, point.cell, point.run)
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
