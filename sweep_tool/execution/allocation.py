from sweep_tool.executors.slurm.allocation import work

__all__ = ["work"]
