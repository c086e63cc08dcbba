from sweep_tool.executors.slurm.job import work

__all__ = ["work"]
