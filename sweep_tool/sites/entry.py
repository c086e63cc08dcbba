"""Where every job begins, whatever its executor."""

import atexit
import gc
import importlib
import sys


def work(kind: str, folder: str) -> None:
    """Run a worker on an executor of this kind."""
    gc.set_threshold(50_000)  # the imports make many objects and no garbage
    atexit.register(gc.freeze)  # which spares the collection at exit
    importlib.import_module(f"sweep_tool.sites.{kind}.job").work(folder)


if __name__ == "__main__":
    work(*sys.argv[1:])
