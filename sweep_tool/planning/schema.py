"""What a sweep file may say. These models validate it, and their descriptions are the help that editors show."""

import re
import signal
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from sweep_tool.errors import Origin, SweepError, suggest
from sweep_tool.planning.values import is_number, parse_duration, parse_megabytes

FORMAT = 1


def _word(value: Any) -> Any:
    """A number among the words of a command is a word too."""
    return str(value) if is_number(value) else value


def _one_line(text: str) -> str:
    if not text or not text.isprintable():
        raise ValueError("must be one line of text")
    return text


def _checked(parse: Callable[[Any], Any]) -> BeforeValidator:
    def check(value: Any) -> Any:
        parse(value)
        return value

    return BeforeValidator(check)


def _signal_name(name: str) -> str:
    name = name.upper().removeprefix("SIG")
    if f"SIG{name}" not in signal.Signals.__members__:
        raise ValueError(f"'{name}' is not a signal; choose from TERM, INT, HUP, USR1, USR2")
    return name


def _regex(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return text


def _listed(value: Any) -> Any:
    """One text stands for a list of one, and a null item for none."""
    if isinstance(value, list):
        return [item for item in value if item is not None]
    return [value] if isinstance(value, str) else value


def shorthand(field: str) -> BeforeValidator:
    """Let text stand for a mapping with that one field."""
    return BeforeValidator(lambda value: {field: value} if isinstance(value, str) else value)


Word = Annotated[str, BeforeValidator(_word)]
Line = Annotated[Word, AfterValidator(_one_line)]
Texts = Annotated[list[str], BeforeValidator(_listed)]
Duration = Annotated[str, _checked(parse_duration)]
Regex = Annotated[str, AfterValidator(_regex)]
Count = Annotated[int, Field(ge=1, le=10**9)]


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class Resources(Model):
    nodes: Count = Field(default=1, description="Machines for one run.")
    gpus: float | None = Field(
        default=None,
        ge=0,
        le=1024,
        description="Per node; below 1, a share of one. Left out: one on a local machine with GPUs.",
    )
    cpus: Count = Field(default=1, description="Cores per node.")
    mem: Annotated[str, _checked(parse_megabytes)] | None = Field(
        default=None, description="Memory per node, as in 64G."
    )
    time: Duration | None = Field(default=None, description="What one run needs: 90m, 2d or 1:30:00.")

    @model_validator(mode="after")
    def _whole_gpus(self) -> "Resources":
        if self.gpus and self.gpus > 1 and not float(self.gpus).is_integer():
            raise ValueError("gpus above 1 must be a whole number")
        return self


class Flags(Model):
    style: Literal["--key=value", "--key value", "key=value", "none"] = "--key=value"
    booleans: Literal["values", "switches"] = Field(
        default="values", description="--flag=True, or a bare --flag when true."
    )


class Launcher(Model):
    kind: Literal["none", "torchrun", "jax"] = "none"
    processes: Count | None = Field(
        default=None, description="Ranks per node under torchrun. Left out: one for each GPU."
    )
    skip_if_single: bool = Field(default=False, description="Start a run of one process without the launcher.")


class Resume(Model):
    if_exists: str = Field(description="A path or glob that only a complete checkpoint matches.")
    args: dict[str, Any] = Field(default={}, description="Merged over args when it matches.")


class Sign(Model):
    pattern: Regex | None = Field(default=None, description="A regular expression, sought in the trainer's output.")
    file: str | None = Field(default=None, description="A path that exists.")

    @model_validator(mode="after")
    def _one(self) -> "Sign":
        if (self.pattern is None) == (self.file is None):
            raise ValueError("give either a pattern or a file")
        return self


class Stop(Model):
    signal: Annotated[str, AfterValidator(_signal_name)] = Field(
        default="TERM", description="Asks the trainer to stop."
    )
    grace: Duration = Field(default="60s", description="How long it has to save before it is killed.")
    stall: Duration | None = Field(
        default=None, description="Fail a run that prints and reports nothing for this long."
    )


def _has_groups(pattern: str) -> str:
    if not re.compile(pattern).groupindex:
        raise ValueError("captures nothing; name each metric with a group, as in (?P<loss>\\S+)")
    return pattern


class MetricSources(Model):
    patterns: Annotated[list[Annotated[Regex, AfterValidator(_has_groups)]], BeforeValidator(_listed)] = Field(
        default=[], description="Regular expressions over output lines; each named group is a metric or the step."
    )
    dicts: bool = Field(
        default=False, description="Read printed Python dicts and JSON objects, on one line or several."
    )
    tensorboard: str | None = Field(default=None, description="A folder of TensorBoard event files.")
    wandb: bool = Field(default=False, description="Record the trainer's wandb.log calls.")
    rename: dict[str, str] = Field(default={}, description="The trainer's name for a metric, or for the step: yours.")
    every: dict[str, Count] = Field(
        default={}, description="For lines without a step: steps between reports of a metric."
    )


def _command(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError("must be a list of words, as in [python, train.py]; no shell reads it")
    return value


class Trainer(Model):
    command: Annotated[list[Word], Field(min_length=1), BeforeValidator(_command)] = Field(
        description="The program and its fixed words."
    )
    args: dict[str, Any] | None = Field(default=None, description="What it receives. Left out: every parameter.")
    flags: Annotated[Flags, shorthand("style")] = Field(default=Flags(), description="How args are spelt.")
    launcher: Annotated[Launcher, shorthand("kind")] = Field(
        default=Launcher(), description="What starts its processes."
    )
    env: dict[str, Word | bool | None] = Field(default={}, description="Extra environment variables.")
    metrics: MetricSources = Field(default=MetricSources(), description="Other sources than the SWEEP_METRICS file.")
    resume: Resume | Literal[False] | None = Field(
        default=None, description="Extra args to resume; false if it cannot."
    )
    finished: Annotated[Sign, shorthand("pattern")] | None = Field(
        default=None, description="Shows that it reached the end."
    )
    diverged: Annotated[Sign, shorthand("pattern")] | None = Field(default=None, description="Shows that it diverged.")
    stop: Stop = Field(default=Stop(), description="How to stop it.")
    steps: float | None = Field(
        default=None, gt=0, description="Its last step, for progress. Left out: the parameter steps."
    )
    defaults: dict[str, Any] = Field(
        default={}, description="Its own defaults; an arg equal to one is not part of the id."
    )
    volatile: Texts = Field(default=[], description="Args and variables that do not change the result.")
    inputs: Texts = Field(default=[], description="Files whose contents are part of the id.")
    version: Any = Field(default=None, description="Change it to redo runs.")


class _Executor(Model):
    stop_after_failures: int = Field(
        default=3, ge=0, description="Stop when this many first runs fail alike; 0: never."
    )
    lease: Duration = Field(
        default="2m", description="A worker that cannot reach the store for this long ends its trainers."
    )


class Local(_Executor):
    kind: Literal["local"] = "local"
    slots: Count | None = Field(default=None, description="Runs at once. Left out: as many as cores and GPUs allow.")


class Slurm(_Executor):
    kind: Literal["slurm"]
    partition: Line | None = None
    account: Line | None = None
    qos: Line | None = None
    constraint: Line | None = None
    gpu_type: Line | None = Field(default=None, description="As in h100.")
    exclude: Annotated[list[Line], BeforeValidator(_listed)] = Field(default=[], description="Nodes to avoid.")
    time: Duration | None = Field(
        default=None, description="Ask for allocations this long, and pack several runs in each."
    )
    max_running: Count | None = Field(default=None, description="Runs at once, for the whole sweep.")
    setup: Texts = Field(default=[], description="Shell lines that run first, such as 'module load cuda'.")
    prefix: list[Word] = Field(default=[], description="Words before the trainer's command, such as a container's.")
    options: dict[Annotated[str, Field(pattern=r"^\w[\w-]*$")], bool | Line | None] = Field(
        default={}, description="Any other sbatch option."
    )


Executor = Local | Slurm


class Metric(Model):
    name: str
    goal: Literal["min", "max"] = "min"


class FitSection(Model):
    law: str | None = Field(default=None, description="A law's name, or a formula over columns and params.")
    params: dict[str, list[float] | float | str] | None = Field(
        default=None, description="For a formula: each name's range [low, high], value or definition."
    )
    where: Texts = Field(default=[], description="Fit only the rows for which all of these hold.")
    n: str | None = Field(default=None, description="The column of model sizes.")
    d: str | None = Field(default=None, description="The column of tokens.")
    loss: str | None = Field(default=None, description="Left out: the sweep's metric.")
    by: str | None = Field(default=None, description="The column of precisions.")
    reference: str | float | None = Field(default=None, description="The precision whose efficiency is 1.")
    lr: str | None = None
    batch: str | None = None
    objective: Literal["huber", "log-squares", "squares"] | None = None
    delta: float | None = Field(default=None, gt=0, description="Huber's threshold.")


def _known_format(number: int) -> int:
    if number != FORMAT:
        raise ValueError(f"this version of sweep reads format {FORMAT}; upgrade it")
    return number


class SweepFile(Model):
    name: Line | None = Field(default=None, description="Left out: the file's stem.")
    format: Annotated[int, AfterValidator(_known_format)] = FORMAT
    trainer: str | dict[str, Any] | None = Field(default=None, description="A file of conf/trainer/, or a mapping.")
    executor: str | dict[str, Any] = Field(default="local", description="local, slurm, or a mapping with a kind.")
    params: dict[str, Any] = Field(default={}, description="The same at every point.")
    grid: dict[str, Any] = Field(default={}, description="Every combination of these values.")
    zip: dict[str, Any] = Field(default={}, description="Lists of one length that move together.")
    cases: list[dict[str, Any]] = Field(default=[], description="Alternatives; each holds values and may hold a grid.")
    derive: dict[str, Any] = Field(default={}, description="Expressions, in any order.")
    where: Texts = Field(default=[], description="A point stays when all of these hold.")
    resources: dict[str, Any] = Field(default={}, description="What one run needs.")
    paths: dict[str, Any] = Field(default={}, description="Locations on this machine, used as ${paths.NAME}.")
    metric: Annotated[Metric, shorthand("name")] | None = Field(
        default=None, description="What a finished run must report."
    )

    fit: Annotated[FitSection, shorthand("law")] | None = Field(default=None, description="Defaults for `sweep fit`.")


M = TypeVar("M", bound=BaseModel)
_PLAIN_WORDS = {"dict_type": "must be a mapping", "model_type": "must be a mapping", "list_type": "must be a list"}


def validate(model: type[M], data: Any, origin: Callable[..., Origin]) -> M:
    """`origin(*location)` names the place of a key under `data`."""
    try:
        return model.model_validate(data)
    except ValidationError as failure:
        found: dict[tuple[Any, ...], str] = {}
        for error in failure.errors():
            location, owner = _locate(model, data, error["loc"], error["type"] == "missing")
            if error["type"] == "extra_forbidden":
                message = f"unknown key{suggest(str(location[-1]), owner.model_fields)}"
            elif error["type"] == "missing":
                message = "is required"
            elif error["type"] == "value_error":
                message = error["msg"].removeprefix("Value error, ")
            else:
                wanted = _PLAIN_WORDS.get(error["type"]) or re.sub(r"^\w+ should", "must", error["msg"])
                message = f"{wanted}, not {error['input']!r:.60}"
            if not any(other[: len(location)] == location for other in found):  # one message for a union's branches
                found[location] = message
        raise SweepError(*(f"{origin(*location)}: {message}" for location, message in found.items())) from None


def _locate(model: type[BaseModel], data: Any, parts: tuple[Any, ...], missing: bool) -> tuple[tuple[Any, ...], Any]:
    """The keys that the user wrote, without pydantic's names for a union's branches, and the last one's model."""
    location = []
    owner = model
    for index, part in enumerate(parts):
        if (isinstance(data, dict) and part in data) or (isinstance(data, list) and isinstance(part, int)):
            data = data[part]
        elif not (missing and index == len(parts) - 1):
            continue
        location.append(part)
        owner = model
        if part in model.model_fields:
            model = _inner_model(model.model_fields[part].annotation) or model
    return tuple(location), owner


def _inner_model(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_inner_model, get_args(annotation))), None)
