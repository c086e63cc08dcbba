"""Copies what Hugging Face's Trainer and Lightning log to $SWEEP_FRAMEWORK_LOG.

What they print is rounded and has no step, and their loggers may be switched off or absent.
"""

from __future__ import annotations

import functools
import json
import os
from contextlib import suppress
from typing import Any


def _append(step: int, logged: dict[str, Any]) -> None:
    row = {}
    for name, value in logged.items():
        with suppress(TypeError, ValueError, RuntimeError):  # it is no number, or a tensor of several
            row[str(name)] = float(value)
    with suppress(OSError), open(os.environ["SWEEP_FRAMEWORK_LOG"], "a") as file:
        file.write(json.dumps({**row, "step": step}) + "\n")


def _patch_hugging_face(trainer_class: Any) -> None:
    real_log = trainer_class.log

    @functools.wraps(real_log)
    def log(trainer: Any, logs: dict[str, Any], *args: Any, **options: Any) -> Any:
        if trainer.is_world_process_zero():
            _append(trainer.state.global_step, logs)
        return real_log(trainer, logs, *args, **options)

    trainer_class.log = log


def _patch_lightning(connector_class: Any) -> None:
    real_log = connector_class.log_metrics

    @functools.wraps(real_log)
    def log_metrics(connector: Any, metrics: dict[str, Any], *args: Any, **options: Any) -> Any:
        if metrics and connector.trainer.is_global_zero:
            _append(connector.trainer.global_step, metrics)
        return real_log(connector, metrics, *args, **options)

    connector_class.log_metrics = log_metrics


def patch(module: Any) -> None:
    if "SWEEP_FRAMEWORK_LOG" not in os.environ:
        return
    if module.__name__ == "transformers.trainer":
        _patch_hugging_face(module.Trainer)
    else:
        _patch_lightning(getattr(module, "_LoggerConnector", None) or module.LoggerConnector)
