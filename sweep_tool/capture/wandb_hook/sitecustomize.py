"""Copies a trainer's `wandb.log` calls to $SWEEP_WANDB_LOG, since W&B's own files lose rows on a kill.

Python runs this at start-up, in the trainer's environment: it needs only Python 3.8's standard library.
"""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.util
import json
import os
import sys
from contextlib import suppress
from typing import Any


def _number(value: Any) -> Any:
    """For tensors and NumPy's scalars. Images, tables and the like become null."""
    try:
        return value.item()
    except Exception:
        return None


def _has_account() -> bool:
    with suppress(OSError), open(os.environ.get("NETRC", os.path.expanduser("~/.netrc"))) as file:
        if "wandb" in file.read():
            return True
    return bool(os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"))


def _record(run: Any) -> None:
    real, counter = run.log, [0]

    @functools.wraps(real)
    def log(data: Any, step: Any = None, commit: Any = None, **more: Any) -> Any:
        counter[0] = counter[0] if step is None else int(step)
        row = {"step": data.get("train/global_step", data.get("global_step", counter[0])), **data}
        with open(os.environ["SWEEP_WANDB_LOG"], "a") as file:
            file.write(json.dumps(row, default=_number, skipkeys=True) + "\n")
        counter[0] += bool(commit or (step is None and commit is None))
        return real(data, step=step, commit=commit, **more)

    run.log = log


def _patch(wandb: Any) -> None:
    real = wandb.init

    @functools.wraps(real)
    def init(*words: Any, **options: Any) -> Any:
        online = (options.get("mode") or os.environ.get("WANDB_MODE", "online")) in ("online", "shared")
        try:
            run = real(*words, **(dict(options, mode="offline") if online and not _has_account() else options))
        except (wandb.errors.CommError, wandb.errors.UsageError) as error:
            if not online:
                raise
            print(f"warning: W&B cannot be reached ({error}); logging offline", file=sys.stderr)
            run = real(*words, **dict(options, mode="offline"))
        if "log" not in vars(run) or not hasattr(run.log, "__wrapped__"):  # init may return a run that it made before
            _record(run)
        wandb.log = run.log
        return run

    wandb.init = init


class _AfterImport:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "wandb":
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        if spec and spec.origin:
            load = spec.loader.exec_module

            def load_and_patch(module: Any) -> None:
                load(module)
                _patch(module)

            spec.loader.exec_module = load_and_patch
        sys.meta_path.insert(0, self)  # libraries look for wandb before they import it
        return spec


def _run_the_environments_own() -> None:
    others = [folder for folder in sys.path if os.path.abspath(folder) != os.path.dirname(os.path.abspath(__file__))]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _AfterImport())
    _run_the_environments_own()
