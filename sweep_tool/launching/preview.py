"""What a launch would do. `sweep plan` and Python's `plan` both show this."""

from dataclasses import dataclass

from sweep_tool.attempt.invocation import extra_args, placeholder_values
from sweep_tool.errors import Problems, SweepError
from sweep_tool.executors.executor import Executor
from sweep_tool.executors.registry import executor_for
from sweep_tool.launching.built_in import BuiltInRuns
from sweep_tool.launching.cautions import cautions
from sweep_tool.launching.checks import check_plan, check_resources, check_trainers, shapes_of
from sweep_tool.launching.cost import LaunchCost, cost_of
from sweep_tool.launching.twins import twins
from sweep_tool.planning.command import command_line, filled_args
from sweep_tool.status.opening import Query, view_ahead
from sweep_tool.status.rows import PlannedRow
from sweep_tool.status.view import View
from sweep_tool.strategies.registry import make_plan


@dataclass(frozen=True)
class Preview:
    view: View
    executor: Executor
    to_start: list[PlannedRow]
    warnings: list[str]

    def cost(self) -> LaunchCost:
        return cost_of(self.view, self.executor, self.to_start)

    def command(self, row: PlannedRow) -> list[str]:
        """Return a first attempt's command. What only a worker knows, such as `${run.port}`, stays as written."""
        view = self.view
        values = placeholder_values(row.run, view.name, view.plan.planner.locations, view.store.attempt(row.id, 1))
        return command_line(row.run, filled_args(row.run, values, extra_args(row.run)), values)

    def scripts(self) -> list[str]:
        return self.executor.scripts(shapes_of(self.to_start or self.view.planned))


def preview(query: Query) -> Preview:
    """Check a sweep without writing anything.

    A sweep may be planned on a machine where it cannot run, so what is only absent here is a warning, not an error.
    """
    view = view_ahead(make_plan(query.file, query.overrides), query, may_write=False)
    check_plan(view.plan)
    executor = executor_for(view.plan, view.store)
    rows, notes = view.to_start()
    built_in = BuiltInRuns(view, rows, has_own_environment=executor.has_own_environment)
    warnings = cautions(view, executor, rows) + twins(view, built_in.checked) + view.caveat_notes
    problems = Problems()
    if executor.is_at_its_site:
        warnings += check_resources(executor, rows or view.planned, problems)
        problems.check()
    else:
        warnings += check_resources(executor, rows, problems)
    check_trainers(view, executor, rows, problems)
    built_in.check_data(problems)
    if view.store.lacks_hard_links():
        problems.add(SweepError(f"{view.store.path} would be on a file system without hard links; set SWEEP_STORE"))
    warnings += [f"cannot launch here: {problem}" for problem in problems.found]
    return Preview(view.with_notes(*notes), executor, rows, warnings)
