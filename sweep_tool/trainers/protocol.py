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
from typing import Annotated, Any, ClassVar, NoReturn, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from sweep_tool.errors import SweepError

STOPPED = 128 + signal.SIGTERM  # the exit status after a checkpoint on request

Positive = Annotated[int, Field(gt=0)]


class Strict(BaseModel):
    """Settings that refuse unknown names and values of the wrong type."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, protected_namespaces=())
    run_folders: ClassVar[tuple[str, ...]] = ()  # the settings that name another run's folder, which must exist

    def without_effect(self) -> list[str]:
        """Name the settings that cannot change this run's result."""
        return []


S = TypeVar("S", bound=Strict)


def refuse(message: str) -> NoReturn:
    """End the trainer with a message about something that it cannot do."""
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2)


def require(extra: str, *modules: str) -> None:
    """Refuse to go on unless these modules, which come with one of sweep's extras, are installed."""
    if absent := [module for module in modules if not importlib.util.find_spec(module)]:
        refuse(f"this trainer needs {', '.join(absent)}; install sweep with that extra: pip install '.[{extra}]'")


@contextmanager
def loading_framework() -> Iterator[None]:
    """Speed up large imports, and the exit, by keeping the garbage collector away from the objects they create."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _normalised(value: Any) -> Any:
    """Drop nulls, so that the defaults apply, and turn whole floats such as 1e4 into integers."""
    if isinstance(value, dict):
        return {name: _normalised(item) for name, item in value.items() if item is not None}
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value


def _field_names(annotation: Any) -> Iterator[str]:
    """Yield the name of every setting inside a type, at any depth."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield name
            yield from _field_names(field.annotation)
    else:
        for inner in get_args(annotation):
            yield from _field_names(inner)


def _describe(error: ErrorDetails, model: type[Strict]) -> str:
    location = [str(part) for part in error["loc"]]
    if error["type"] == "extra_forbidden":
        close = difflib.get_close_matches(location[-1], _field_names(model), n=1)
        message = f"unknown setting (did you mean {close[0]}?)" if close else "unknown setting"
    elif error["type"] == "value_error":  # raised by one of our validators
        message = str(error["ctx"]["error"])
    elif error["type"] == "missing":
        message = "is required"
    else:
        message = f"{error['msg'].replace('Input should', 'must')}, not {error['input']!r:.60}"
        if location[-1].endswith("bits") and isinstance(error["input"], str):
            message += "; a format such as fp8_e4m3 goes in w_format, a_format or g_format"
    return f"{'.'.join(location)}: {message}" if location else message


def validated(model: type[S], given: Any) -> S:
    """Check settings, and raise SweepError with each one that is wrong."""
    try:
        return model.model_validate(_normalised(given))
    except ValidationError as failure:
        raise SweepError(*(_describe(error, model) for error in failure.errors())) from None


def read_settings(model: type[S]) -> S:
    """Read the file that SWEEP_CONFIG names. If any settings are wrong, refuse them all in one message."""
    for name in ("SWEEP_CONFIG", "SWEEP_RUN_DIR", "SWEEP_METRICS"):
        if name not in os.environ:
            refuse(f"{name} is not set; start this trainer with `sweep launch`, or with an attempt's command.sh")
    given = json.loads(Path(os.environ["SWEEP_CONFIG"]).read_text())
    try:
        return validated(model, given)
    except SweepError as error:
        refuse("; ".join(error.problems))


def run_dir() -> Path:
    return Path(os.environ["SWEEP_RUN_DIR"])


def report(step: int, **metrics: Any) -> None:
    """Append metrics to the file that sweep reads, and print them for the log."""
    with open(os.environ["SWEEP_METRICS"], "a") as file:
        file.write(json.dumps({"step": step, **metrics}) + "\n")
    shown = (
        f"{name} {value:.5g}" if isinstance(value, float) else f"{name} {value}" for name, value in metrics.items()
    )
    print(f"step {step}  " + "  ".join(shown))


class StopRequest:
    """Notes whether SIGTERM or SIGINT has arrived. Create it before the slow imports, to catch an early one too."""

    def __init__(self) -> None:
        self.made = False
        self.listen()

    def listen(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._note)

    def _note(self, *_: object) -> None:
        self.made = True
