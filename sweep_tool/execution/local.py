from sweep_tool.executors.local.job import work

__all__ = ["work"]
