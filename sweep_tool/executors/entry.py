"""The one function that jobs' pickles name. A job can wait in a queue through an upgrade, so it must never move."""

import importlib


def work(kind: str, folder: str) -> None:
    """Run a worker on an executor of this kind."""
    importlib.import_module(f"sweep_tool.executors.{kind}.job").work(folder)
