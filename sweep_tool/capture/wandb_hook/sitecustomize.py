"""Copies a trainer's `wandb.log` calls and summaries to $SWEEP_WANDB_LOG, since W&B's own files lose rows on a kill.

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
    """Convert a tensor or a NumPy scalar for JSON. Images, tables and the like become null."""
    try:
        return value.item()
    except Exception:
        return None


def _has_account() -> bool:
    with suppress(OSError), open(os.environ.get("NETRC", os.path.expanduser("~/.netrc"))) as file:
        if "wandb" in file.read():
            return True
    return bool(os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"))


def _append(row: dict[str, Any]) -> None:
    with open(os.environ["SWEEP_WANDB_LOG"], "a") as file:
        file.write(json.dumps(row, default=_number, skipkeys=True) + "\n")


def _copy_summaries(run: Any) -> None:
    """Record what is set in `run.summary`, and what `define_metric` asks to be put there."""
    summary_class = type(run.summary)  # the object itself takes every attribute for a metric
    real_update, real_define = summary_class.update, run.define_metric

    @functools.wraps(real_update)
    def update(self: Any, values: Any) -> Any:
        _append({name: value for name, value in values.items() if name != "step"})
        return real_update(self, values)

    @functools.wraps(real_define)
    def define_metric(name: str, *args: Any, **options: Any) -> Any:
        if kinds := options.get("summary") or (args[3] if len(args) > 3 else None):
            _append({"_wandb_summary": {name: kinds}})
        return real_define(name, *args, **options)

    if not hasattr(real_update, "__wrapped__"):  # as it is if an earlier run has wrapped it
        summary_class.update = update
    run.define_metric = define_metric


def _copy_logs(run: Any) -> None:
    """Wrap `run.log`, so that each call is also appended to sweep's file."""
    real_log = run.log
    wandb_step = 0  # follows W&B's own count

    @functools.wraps(real_log)
    def log(data: Any, step: Any = None, commit: Any = None, **more: Any) -> Any:
        nonlocal wandb_step
        if step is not None:
            wandb_step = int(step)
        row = {"step": data.get("train/global_step", data.get("global_step", wandb_step)), **data}
        _append(row)
        commits_by_default = commit is None and step is None
        if commit or commits_by_default:
            wandb_step += 1
        return real_log(data, step=step, commit=commit, **more)

    run.log = log


def _start_run(wandb: Any, real_init: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Start a W&B run. It is offline if there is no account or no server, so that neither stops the training."""
    mode = options.get("mode") or os.environ.get("WANDB_MODE", "online")
    if mode not in ("online", "shared"):
        return real_init(*args, **options)
    offline = dict(options, mode="offline")
    try:
        return real_init(*args, **(options if _has_account() else offline))
    except (wandb.errors.CommError, wandb.errors.UsageError) as error:
        print(f"warning: W&B cannot be reached ({error}); logging offline", file=sys.stderr)
        return real_init(*args, **offline)


def _patch(wandb: Any) -> None:
    """Wrap `wandb.init`, so that the logs of every run that it starts are copied."""
    real_init = wandb.init

    @functools.wraps(real_init)
    def init(*args: Any, **options: Any) -> Any:
        run = _start_run(wandb, real_init, args, options)
        already_copied = "log" in vars(run) and hasattr(run.log, "__wrapped__")  # init may return an earlier run
        if not already_copied:
            _copy_logs(run)
            _copy_summaries(run)
        wandb.log, wandb.define_metric = run.log, run.define_metric
        return run

    wandb.init = init


class _PatchAfterImport:
    """An import hook that patches wandb once the trainer has imported it, so that other programs pay nothing."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "wandb":
            return None
        sys.meta_path.remove(self)  # or the next line would call this method again
        spec: Any = importlib.util.find_spec(name)
        if spec and spec.origin:
            load = spec.loader.exec_module

            def load_and_patch(module: Any) -> None:
                load(module)
                _patch(module)

            spec.loader.exec_module = load_and_patch
        sys.meta_path.insert(0, self)  # this call may be a library's check for wandb, with the import still to come
        return spec


def _run_hidden_sitecustomize() -> None:
    """Run the environment's own sitecustomize, if it has one, since Python loads only the first that it finds."""
    here = os.path.dirname(os.path.abspath(__file__))
    others = [folder for folder in sys.path if os.path.abspath(folder) != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _PatchAfterImport())
    _run_hidden_sitecustomize()
