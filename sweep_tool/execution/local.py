from sweep_tool.executors.local.executor import work

__all__ = ["work"]
