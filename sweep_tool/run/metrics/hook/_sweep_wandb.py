"""Copies a trainer's `wandb.log` calls and summaries to $SWEEP_WANDB_LOG, since W&B's own files lose rows on a kill."""

from __future__ import annotations

import functools
import json
import netrc
import os
import sys
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit


def _number(value: Any) -> Any:
    """Convert a tensor or a NumPy scalar for JSON. Images, tables and the like become null."""
    try:
        return value.item()
    except Exception:
        return None


def _has_account(wandb: Any) -> bool:
    """Say whether there is a key for the server that the client will use, which may be the user's own."""
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    server = urlsplit(wandb.setup().settings.base_url)
    with suppress(OSError, netrc.NetrcParseError):
        hosts = netrc.netrc(os.environ.get("NETRC", os.path.expanduser("~/.netrc"))).hosts
        return server.netloc in hosts or server.hostname in hosts
    return False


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


def _note_event_folders(run: Any) -> None:
    """Under `sync_tensorboard`, W&B reads the event files itself. Record where they are, so that sweep can too."""
    real_callback = getattr(run, "_tensorboard_callback", None)  # which is not public

    def callback(folder: str, *args: Any, **options: Any) -> Any:
        _append({"_tensorboard": os.path.abspath(folder)})
        return real_callback and real_callback(folder, *args, **options)

    run._tensorboard_callback = callback


def _start_run(wandb: Any, real_init: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Start a W&B run. It is offline if there is no account or no server, so that neither stops the training."""
    mode = options.get("mode") or os.environ.get("WANDB_MODE", "online")
    if mode not in ("online", "shared"):
        return real_init(*args, **options)
    offline = dict(options, mode="offline")
    try:
        return real_init(*args, **(options if _has_account(wandb) else offline))
    except (wandb.errors.CommError, wandb.errors.UsageError) as error:
        print(f"warning: W&B cannot be reached ({error}); logging offline", file=sys.stderr)
        return real_init(*args, **offline)


def patch(wandb: Any) -> None:
    """Wrap `wandb.init`, so that the logs of every run that it starts are copied, if the sweep reads those."""
    real_init = wandb.init

    @functools.wraps(real_init)
    def init(*args: Any, **options: Any) -> Any:
        # W&B lets the argument win, and some trainers always pass mode="online".
        if options.get("mode") == "online" and os.environ.get("WANDB_MODE") in ("offline", "disabled"):
            options["mode"] = os.environ["WANDB_MODE"]
        if "SWEEP_WANDB_LOG" not in os.environ:
            return real_init(*args, **options)
        run = _start_run(wandb, real_init, args, options)
        already_copied = "log" in vars(run) and hasattr(run.log, "__wrapped__")  # init may return an earlier run
        if not already_copied:
            _copy_logs(run)
            _copy_summaries(run)
            _note_event_folders(run)
        wandb.log, wandb.define_metric = run.log, run.define_metric
        return run

    wandb.init = init
