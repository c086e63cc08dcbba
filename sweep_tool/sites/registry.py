"""The executors by kind. Each also has a model of its settings in `spec/schema/executor.py`."""

from sweep_tool.planning.plan import Plan
from sweep_tool.sites.executor import Executor
from sweep_tool.sites.local.executor import LocalExecutor
from sweep_tool.sites.slurm.executor import SlurmExecutor
from sweep_tool.store.store import Store

EXECUTORS: dict[str, type[Executor]] = {"local": LocalExecutor, "slurm": SlurmExecutor}


def executor_for(plan: Plan, store: Store) -> Executor:
    settings = plan.planner.executor
    return EXECUTORS[settings.kind](settings, store, plan.sweep.name, plan.planner.locations)
