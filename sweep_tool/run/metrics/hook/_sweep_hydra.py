"""Reports what a Hydra app's main function returns, as the metric $SWEEP_RETURNED, and lets it start on Python 3.14."""

from __future__ import annotations

import argparse
import functools
import json
import os
import sys
import types
from contextlib import suppress
from typing import Any


def _as_metrics(name: str, returned: Any) -> dict[str, float]:
    """Several objectives are numbered, and those of a mapping keep their names."""
    if isinstance(returned, dict):
        values = {str(key): value for key, value in returned.items()}
    elif isinstance(returned, (list, tuple)):
        values = {f"{name}_{number}": value for number, value in enumerate(returned)}
    else:
        values = {name: returned}
    numbers = {}
    for key, value in values.items():
        with suppress(TypeError, ValueError, RuntimeError):  # it is no number, or a tensor of several
            numbers[key] = float(value)
    return numbers


def patch(module: Any) -> None:
    if module.__name__ == "hydra.core.utils":
        _report_what_is_returned(module)
    elif sys.version_info >= (3, 14):
        _allow_lazy_help(module)


def _allow_lazy_help(utils: Any) -> None:
    """One of Hydra 1.3's options has help that is not text, which argparse refuses from Python 3.14 on."""

    class Parser(argparse.ArgumentParser):
        def _check_help(self, action: Any) -> None:
            pass

    utils.argparse = types.SimpleNamespace(**{**vars(argparse), "ArgumentParser": Parser})


def _report_what_is_returned(utils: Any) -> None:
    name, real_run_job = os.environ.get("SWEEP_RETURNED"), utils.run_job

    @functools.wraps(real_run_job)
    def run_job(*args: Any, **options: Any) -> Any:
        job = real_run_job(*args, **options)
        if name and job.status == utils.JobStatus.COMPLETED and (row := _as_metrics(name, job.return_value)):
            with open(os.environ["SWEEP_METRICS"], "a") as file:
                file.write(json.dumps(row) + "\n")
        return job

    if name:
        utils.run_job = run_job
