"""A trainer's side of the contract: SWEEP_CONFIG, SWEEP_RUN_DIR, SWEEP_METRICS and SIGTERM."""

import difflib
import gc
import importlib.util
import json
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

STOPPED = 128 + signal.SIGTERM  # the exit status after a checkpoint on request


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, protected_namespaces=())


S = TypeVar("S", bound=Strict)


def refuse(message: str) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2)


def require(extra: str, *modules: str) -> None:
    if absent := [module for module in modules if not importlib.util.find_spec(module)]:
        refuse(f"this trainer needs {', '.join(absent)}; install sweep with that extra: pip install '.[{extra}]'")


@contextmanager
def loading_framework() -> Iterator[None]:
    """What an import creates is never garbage, so the collector is kept from searching it, now and at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def refuse_if_given_gpu(framework: str, remedy: str) -> None:
    """For a framework that has found no GPU. Training on the CPU instead would waste the one that the run holds."""
    if os.environ.get("CUDA_VISIBLE_DEVICES", "") not in ("", "-1"):
        refuse(f"{framework} cannot use this run's GPU; install {remedy}, or set resources.gpus=0")


def _given(value: Any) -> Any:
    """Null asks for the default."""
    if isinstance(value, dict):
        return {name: _given(item) for name, item in value.items() if item is not None}
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _field_names(annotation: Any) -> set[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return set(annotation.model_fields).union(
            *(_field_names(f.annotation) for f in annotation.model_fields.values())
        )
    return set().union(*map(_field_names, get_args(annotation)))


def read_settings(model: type[S]) -> S:
    for name in ("SWEEP_CONFIG", "SWEEP_RUN_DIR", "SWEEP_METRICS"):
        if name not in os.environ:
            refuse(f"{name} is not set; start this trainer with `sweep launch`, or with an attempt's command.sh")
    try:
        return model.model_validate(_given(json.loads(Path(os.environ["SWEEP_CONFIG"]).read_text())))
    except ValidationError as failure:
        problems = []
        for error in failure.errors():
            message = error["msg"].removeprefix("Value error, ")
            if error["type"] == "extra_forbidden":
                close = difflib.get_close_matches(str(error["loc"][-1]), _field_names(model), n=1)
                message = "unknown setting" + (f" (did you mean {close[0]}?)" if close else "")
            problems.append(f"{'.'.join(map(str, error['loc']))}: {message}".removeprefix(": "))
        refuse("; ".join(problems))


def run_dir() -> Path:
    return Path(os.environ["SWEEP_RUN_DIR"])


def report(step: int, **metrics: Any) -> None:
    with open(os.environ["SWEEP_METRICS"], "a") as file:
        file.write(json.dumps({"step": step, **metrics}) + "\n")
    shown = (
        f"{name} {value:.5g}" if isinstance(value, float) else f"{name} {value}" for name, value in metrics.items()
    )
    print(f"step {step}  " + "  ".join(shown))


class StopRequest:
    """Create it before the slow imports, so that an early SIGTERM is noted too."""

    def __init__(self) -> None:
        self.made = False
        self.listen()

    def listen(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._note)

    def _note(self, *_: object) -> None:
        self.made = True
