"""Warnings about runs that can start, but may not give what the user hopes for."""

from sweep_tool.executors.executor import Executor
from sweep_tool.language.values import parse_duration
from sweep_tool.launching.torch_version import torchrun_limits
from sweep_tool.laws.design import faults
from sweep_tool.roles import HYPERPARAMETERS
from sweep_tool.status.estimate import Durations
from sweep_tool.status.rows import PlannedRow
from sweep_tool.status.view import View
from sweep_tool.store.files import names_in
from sweep_tool.store.records import FINISHED, State
from sweep_tool.text import span


def cautions(view: View, executor: Executor, rows: list[PlannedRow]) -> list[str]:
    """Return the warnings about a sweep, and about these rows of it that are to start."""
    found = [*view.plan.warnings, *(view.prediction.warnings() if view.prediction else []), *reasons_for_no_runs(view)]
    if not rows:
        return found
    if any(row.run.trainer.resume is False for row in rows):
        found.append("this trainer cannot resume: an interrupted run starts again from the beginning")
    found += torchrun_limits([row.run for row in rows])
    return found + _time_too_short(view, rows) + _design_faults(view) + _budget_cannot_bind(view, executor, rows)


def reasons_for_no_runs(view: View) -> list[str]:
    """Return the warnings that matter even if nothing is to start, since they may be why."""
    return _missing_checkpoints(view) + (view.prediction.budget_forecast().warnings if view.prediction else [])


def _missing_checkpoints(view: View) -> list[str]:
    """Warn of finished parents whose folders have nothing for their unfinished children to start from."""
    children = (row for row in view.chain if row.status.state not in FINISHED)
    needed = {id for row in children for id in row.run.needs if id != row.run.parent}
    gone = []
    for id, parent in view.ancestors.items():
        if id in needed and parent.status.state == State.DONE and not names_in(view.store.work_folder(id)):
            gone.append(id)
    if not gone:
        return []
    others = f" and {len(gone) - 1:,} more" if gone[1:] else ""
    return [
        f"the checkpoint of the parent {gone[0][:8]}{others} is gone, or was never saved; to train a parent again, "
        f"remove its folder, as in {view.store.path / gone[0]}"
    ]


def _time_too_short(view: View, rows: list[PlannedRow]) -> list[str]:
    durations = Durations(view.chain, view.earlier_runs)
    short = []
    for row in rows:
        needed, limit = durations.seconds(row), row.run.resources.time
        if needed and limit and needed > 0.9 * parse_duration(limit):
            short.append((needed, limit))
    if not short:
        return []
    needed, limit = max(short)
    return [f"resources.time looks too short for {len(short)} of the runs: {limit}, but one needs {span(needed)}"]


def _budget_cannot_bind(view: View, executor: Executor, rows: list[PlannedRow]) -> list[str]:
    budget = view.sweep.spec.budget
    if "gpu_hours" not in budget or any(executor.gpus_for(row.run.resources) for row in rows):
        return []
    limit = "" if len(budget) > 1 else ", so nothing limits the spending; add budget.flops or budget.runs"
    return [f"budget.gpu_hours cannot bind, since these runs use no GPU{limit}"]


def _design_faults(view: View) -> list[str]:
    """Warn if the sweep's law could not be fitted even if every run finished."""
    fit = view.sweep.spec.fit
    if not fit or view.prediction:
        return []
    if any(view.roles.of(key.name) not in HYPERPARAMETERS for key in view.sweep.free):
        return []  # a strategy may yet add the sizes that are lacking
    found = faults([point.params for point in view.plan.points], fit.law, view.roles)
    return [f"the sweep cannot identify its law: {'; '.join(found)}"] if found else []
