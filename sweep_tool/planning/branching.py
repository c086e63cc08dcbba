"""`branch`: points that differ only in budget share their training up to each one's cooldown.

The trunk is a chain of ordinary runs, each of which trains to one branching step and saves. A branched run keeps the
id that it would have if trained from scratch, because it gives the same result.
"""

from collections import defaultdict
from dataclasses import dataclass

from sweep_tool.language.expressions import Expression
from sweep_tool.language.values import flatten, is_number, map_text, merge_values
from sweep_tool.planning.points import Planner, Point
from sweep_tool.planning.run import Run, recipe, run_id
from sweep_tool.sweepfile.axes import parse_key


@dataclass(frozen=True)
class Fork:
    leaf: Point
    step: int  # where its cooldown begins
    trunk: Run  # up to that step


def _trunk(run: Run, step: int) -> Run:
    assert run.trainer.branch
    over = map_text(
        lambda text: step if text == "${run.step}" else text.replace("${run.step}", str(step)), run.trainer.branch.trunk
    )
    trainer = run.trainer.model_copy(update={"args": merge_values(run.trainer.args, over), "steps": step})
    return run.model_copy(
        update={"id": run_id(trainer, run.resources, run.digests), "trainer": trainer, "metric": None}
    )


def _fork(planner: Planner, point: Point) -> Fork:
    origin, how = planner.sweep.file.origin("branch"), point.run.trainer.branch
    if how is None:
        raise origin.error("this trainer does not say how its runs branch; set trainer.branch, or remove this")
    scope = planner.scope(point.cell)[0]
    for condition in how.requires:
        if not Expression(condition.rule, origin).evaluate(scope):
            raise origin.error(f"sharing a trunk would change the results: {condition.why}")
    step = Expression(how.step, origin).evaluate(scope)
    if not (is_number(step) and int(step) == step and 0 < step <= (point.run.trainer.steps or step)):
        raise origin.error(f"the cooldown would begin at step {step!r}, which is not within the run")
    return Fork(point, int(step), _trunk(point.run, int(step)))


def forks(planner: Planner, points: list[Point]) -> list[list[Fork]]:
    """The points of each trunk, in order of step."""
    origin, key = planner.sweep.file.origin("branch"), parse_key(planner.sweep.spec.branch or "")
    if not all(".".join(key) in point.params for point in points):
        raise origin.error(f"'{'.'.join(key)}' is not a parameter of every point")
    by_trunk: dict[str, list[Fork]] = defaultdict(list)
    by_others: dict[object, Run] = {}
    for point in points:
        fork = _fork(planner, point)
        start = _trunk(point.run, 1)  # equal for points that train alike before their cooldowns
        others = frozenset((setting.key, id(setting)) for setting in point.cell if setting.key != key)
        if (other := by_others.setdefault(others, start)).id != start.id:
            ours, theirs = (flatten(recipe(run.trainer, run.resources, run.digests)) for run in (start, other))
            names = sorted(
                name.removeprefix("args.") for name in {*ours, *theirs} if ours.get(name) != theirs.get(name)
            )
            raise origin.error(
                f"sharing a trunk would change the results: {', '.join(names)} depends on {'.'.join(key)}; "
                "make it the same for all"
            )
        by_trunk[start.id].append(fork)
    return [sorted(group, key=lambda fork: fork.step) for group in by_trunk.values()]
