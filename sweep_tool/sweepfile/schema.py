"""What a sweep file may say. These models validate it, and their descriptions are the help that editors show."""

import re
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from sweep_tool.language.values import parse_megabytes
from sweep_tool.laws.options import Options, joined_names
from sweep_tool.sweepfile.axis_values import MAX_POINTS
from sweep_tool.sweepfile.fields import (
    Count,
    Duration,
    Line,
    Model,
    Regex,
    Share,
    Texts,
    Word,
    Words,
    checked,
    listed,
    shorthand,
    signal_name,
)
from sweep_tool.sweepfile.strategy_schema import Budget, From, Search, Target, TunedAxis

FORMAT = 1  # the version of the file format


# These models have comments in place of docstrings, which pydantic would copy into the JSON Schema.
Event = Literal["finished", "failed", "off_track"]


class StopSection(Model):
    behind: Share | None = Field(
        default=None, description="Stop a run that will end this far above the best at its size and tokens, as in 1%."
    )
    nan: bool = Field(default=True, description="Stop a run whose loss stays NaN.")

    @property
    def prunes(self) -> bool:
        """Whether a rule is set that leaves runs `pruned`. Every rule but `nan` does."""
        return any(value is not None for name, value in self if name != "nan")


class Notify(Model):
    events: Annotated[list[Event], BeforeValidator(listed)] = ["finished", "failed", "off_track"]  # noqa: RUF012
    command: Words | None = Field(default=None, description="Gets one JSON object on standard input.")
    url: str | None = Field(default=None, description="An address that Apprise knows, or ${oc.env:NAME}.")

    @model_validator(mode="after")
    def _has_a_channel(self) -> "Notify":
        if not (self.command or self.url):
            raise ValueError("give a command or a url")
        return self


class Resources(Model):
    nodes: Count = Field(default=1, description="Machines for one run.")
    gpus: float | None = Field(
        default=None,
        ge=0,
        le=1024,
        description="Per node; below 1, a share of one. Left out: one on a local machine with GPUs.",
    )
    cpus: Count = Field(default=1, description="Cores per node.")
    mem: Annotated[str, checked(parse_megabytes)] | None = Field(
        default=None, description="Memory per node, as in 64G."
    )
    time: Duration | None = Field(default=None, description="What one run needs: 90m, 2d or 1:30:00.")

    @model_validator(mode="after")
    def _whole_gpus(self) -> "Resources":
        if self.gpus and self.gpus > 1 and not float(self.gpus).is_integer():
            raise ValueError("gpus above 1 must be a whole number")
        return self


class Flags(Model):
    style: Literal["--key=value", "--key value", "key=value", "+key=value", "++key=value", "hydra", "json", "none"] = (
        "--key=value"
    )
    rename: dict[str, Word] = Field(default={}, description="An arg's name, or its first part: the trainer's for it.")
    quote: bool | None = Field(
        default=None, description="Under key=value, quote for Hydra. Left out: unless the script never mentions Hydra."
    )
    nulls: bool = Field(default=False, description="Pass an arg that is null as null, and do not leave it out.")
    like_wandb: bool = Field(default=False, description="Spell every name and value as W&B's agent does.")
    literal: Texts = Field(default=[], description="Args that are passed as one word, as Python prints them.")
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
    order: Literal["name", "time"] = Field(default="name", description="What tells which match is the newest.")


# Something that shows how a run ended.
class Sign(Model):
    pattern: Regex | None = Field(default=None, description="A regular expression, sought in the trainer's output.")
    file: str | None = Field(default=None, description="A path that exists.")

    @model_validator(mode="after")
    def _pattern_or_file(self) -> "Sign":
        if (self.pattern is None) == (self.file is None):
            raise ValueError("give either a pattern or a file")
        return self


class Stop(Model):
    signal: Annotated[str, AfterValidator(signal_name)] = Field(default="TERM", description="Asks the trainer to stop.")
    grace: Duration = Field(default="60s", description="How long it has to save before it is killed.")
    stall: Duration | None = Field(
        default=None, description="Fail a run that prints and reports nothing for this long."
    )


def _has_groups(pattern: str) -> str:
    if not re.compile(pattern).groupindex:
        raise ValueError("captures nothing; name each metric with a group, as in (?P<loss>\\S+)")
    return pattern


Summary = Literal["min", "max", "last"]


class MetricSources(Model):
    patterns: Annotated[list[Annotated[Regex, AfterValidator(_has_groups)]], BeforeValidator(listed)] = Field(
        default=[], description="Regular expressions over output lines; each named group is a metric or the step."
    )
    dicts: bool = Field(
        default=False, description="Read printed Python dicts and JSON objects, on one line or several."
    )
    tensorboard: str | None = Field(default=None, description="A folder of TensorBoard event files.")
    csv: str | None = Field(default=None, description="A path or glob of a CSV logger's files.")
    history: str | None = Field(default=None, description="A path or glob of JSON files, such as trainer_state.json.")
    returned: str | None = Field(default=None, description="A name for what a Hydra app's main function returns.")
    last_step: dict[str, Count] = Field(
        default={}, description="For a metric that the trainer cannot report at its end: the step of its last report."
    )
    summary: dict[str, Summary] = Field(default={}, description="Which of a metric's values is its result.")
    wandb: bool = Field(default=False, description="Record the trainer's wandb.log calls.")
    rename: dict[str, str] = Field(default={}, description="The trainer's name for a metric, or for the step: yours.")
    every: dict[str, Count] = Field(
        default={}, description="For lines without a step: steps between reports of a metric."
    )


# A rule that must hold for runs to share a trunk, and the reason to give if it does not.
class Condition(Model):
    rule: str = Field(description="An expression.")
    why: str


class Branching(Model):
    step: str = Field(description="An expression: the step at which a run's cooldown begins.")
    trunk: dict[str, Any] = Field(description="Merged over args, to train up to ${run.step} with no cooldown and save.")
    args: dict[str, Any] = Field(description="Merged over args, to continue from the trunk's folder ${run.parent}.")
    requires: list[Condition] = Field(default=[], description="What must hold for a trunk to be shared.")


class Trainer(Model):
    command: Words = Field(description="The program and its fixed words.")
    args: dict[str, Any] | None = Field(default=None, description="What it receives. Left out: every parameter.")
    # With `default`, pydantic would copy `flags` and `metrics` for every point, which is a quarter of planning.
    flags: Annotated[Flags, shorthand("style")] = Field(default_factory=cache(Flags), description="How args are spelt.")
    launcher: Annotated[Launcher, shorthand("kind")] = Field(
        default=Launcher(), description="What starts its processes."
    )
    env: dict[str, Word | bool | None] = Field(default={}, description="Extra environment variables.")
    metrics: MetricSources = Field(
        default_factory=cache(MetricSources), description="Other sources than the SWEEP_METRICS file."
    )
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
    branch: Branching | None = Field(default=None, description="How its runs can share a trunk.")
    wandb_config: bool = Field(default=False, description="Put its args in wandb.config too, as a W&B agent does.")
    defaults: dict[str, Any] = Field(
        default={}, description="Its own defaults; an arg equal to one is not part of the id."
    )
    volatile: Texts = Field(default=[], description="Args and variables that do not change the result.")
    inputs: Texts = Field(default=[], description="Files whose contents are part of the id.")
    version: Any = Field(default=None, description="Change it to redo runs.")

    @property
    def sign_patterns(self) -> list[str]:
        return [sign.pattern for sign in (self.finished, self.diverged) if sign and sign.pattern]


class Container(Model):
    image: Line = Field(description="A file or a folder, or a name that the runtime can fetch.")
    runtime: Literal["apptainer", "pyxis", "docker"] = "apptainer"
    binds: Texts = Field(default=[], description="Folders to show inside, beside the project, the store and paths.")
    python: Line = Field(default="python3", description="What ${python} stands for inside.")
    options: list[Word] = Field(default=[], description="More words for the runtime, before the image.")


# What every kind of executor has.
class CommonSettings(Model):
    stop_after_failures: int = Field(
        default=3, ge=0, description="Stop when this many first runs fail alike; 0: never."
    )
    lease: Duration = Field(
        default="2m", description="A worker that cannot reach the store for this long ends its trainers."
    )
    container: Annotated[Container, shorthand("image")] | None = Field(
        default=None, description="Trainers run inside this image."
    )

    def recorded(self) -> dict[str, Any]:
        """Return the settings for a launch and its pool. Earlier releases' workers know no `container`."""
        return self.model_dump(exclude=None if self.container else {"container"})


class Local(CommonSettings):
    kind: Literal["local"] = "local"
    slots: Count | None = Field(default=None, description="Runs at once. Left out: as many as cores and GPUs allow.")


class Slurm(CommonSettings):
    kind: Literal["slurm"]
    partition: Line | None = None
    account: Line | None = None
    qos: Line | None = None
    constraint: Line | None = None
    gpu_type: Line | None = Field(default=None, description="As in h100.")
    exclude: Annotated[list[Line], BeforeValidator(listed)] = Field(default=[], description="Nodes to avoid.")
    time: Duration | None = Field(
        default=None, description="Ask for allocations this long, and pack several runs in each."
    )
    max_running: Count | None = Field(default=None, description="Runs at once, for the whole sweep.")
    setup: Texts = Field(default=[], description="Shell lines that run first, such as 'module load cuda'.")
    prefix: list[Word] = Field(default=[], description="Words before the trainer's command, such as a container's.")
    options: dict[Annotated[str, Field(pattern=r"^\w[\w-]*$")], bool | Line | None] = Field(
        default={}, description="Any other sbatch option."
    )


ExecutorSettings = Local | Slurm
EXECUTOR_SETTINGS: dict[str, type[ExecutorSettings]] = {"local": Local, "slurm": Slurm}  # by kind


class Metric(Model):
    name: str
    goal: Literal["min", "max"] = "min"
    summary: Summary | None = Field(default=None, description="Which of its values is the result. Left out: the last.")


Columns = str | list[str] | None


class FitSection(Model):
    law: str | None = Field(default=None, description="A law's name, or a formula over columns and params.")
    params: dict[str, list[float] | float | str] | None = Field(
        default=None, description="For a formula: each name's range [low, high], value or definition."
    )
    where: Texts = Field(default=[], description="Fit only the rows for which all of these hold.")
    n: str | None = Field(default=None, description="The column of model sizes.")
    d: str | None = Field(default=None, description="The column of tokens.")
    c: str | None = Field(default=None, description="The column of FLOPs.")
    loss: str | None = Field(default=None, description="A column or an expression. Left out: the sweep's metric.")
    by: Columns = Field(default=None, description="The column of precisions, or several.")
    compare: Columns = Field(default=None, description="The column of recipes to compare, or several.")
    variables: Columns = Field(default=None, description="The columns that the law describes beside size and tokens.")
    mixture: Columns = Field(default=None, description="The columns that are shares of one whole, or a pattern.")
    score: Columns = Field(default=None, description="Benchmark scores to predict through the loss, or a pattern.")
    chance: float | None = Field(default=None, ge=0, lt=100, description="What guessing scores. Left out: fitted.")
    cost: str | None = Field(default=None, description="An expression for a run's FLOPs. Left out: 6 * N * D.")
    weight_bytes: str | None = Field(
        default=None, description="An expression for the memory of a run's weights. Left out: N * bits / 8."
    )
    reference: str | float | None = Field(
        default=None, description="The precision or recipe that the others are measured against."
    )
    lr: str | None = None
    batch: str | None = None
    objective: Literal["huber", "log-squares", "squares"] | None = None
    delta: float | None = Field(default=None, gt=0, description="Huber's threshold.")

    def options(self) -> Options:
        given = self.model_dump(exclude={"where"})
        for name in ("by", "compare", "variables", "mixture", "score"):
            given[name] = joined_names(given[name])
        return Options(**given)


class MixtureAxis(Model):
    of: Annotated[list[Line], Field(min_length=2, max_length=200)] = Field(description="The keys of the shares.")
    n: int = Field(ge=2, le=MAX_POINTS, description="How many mixtures. Raising it keeps the earlier ones.")
    seed: int = 0


class Mirror(Model):
    project: str | None = Field(
        default=None, description="Left out: $WANDB_PROJECT, or else the project folder's name."
    )
    entity: str | None = None


def _known_format(number: int) -> int:
    if number != FORMAT:
        raise ValueError(f"this version of sweep reads format {FORMAT}; upgrade it")
    return number


# Its trainer, executor and resources are plain mappings here. They are validated once conf/ is merged in.
class SweepFile(Model):
    name: Line | None = Field(default=None, description="Left out: the file's stem.")
    format: Annotated[int, AfterValidator(_known_format)] = FORMAT
    trainer: str | dict[str, Any] | None = Field(default=None, description="A file of conf/trainer/, or a mapping.")
    executor: str | dict[str, Any] = Field(default="local", description="local, slurm, or a mapping with a kind.")
    params: dict[str, Any] = Field(default={}, description="The same at every point.")
    grid: dict[str, Any] = Field(default={}, description="Every combination of these values.")
    zip: dict[str, Any] = Field(default={}, description="Lists of one length that move together.")
    cases: list[dict[str, Any]] = Field(default=[], description="Alternatives; each holds values and may hold a grid.")
    mixture: MixtureAxis | None = Field(default=None, description="An axis of random shares that sum to one.")
    derive: dict[str, Any] = Field(default={}, description="Expressions, in any order.")
    labels: Texts = Field(default=[], description="Parameters that only describe a point, and need change no run.")
    conf: bool = Field(default=True, description="If false, no parameter picks a file of conf/, which is the app's.")
    where: Texts = Field(default=[], description="A point stays when all of these hold.")
    resources: dict[str, Any] = Field(default={}, description="What one run needs.")
    paths: dict[str, Any] = Field(default={}, description="Locations on this machine, used as ${paths.NAME}.")
    metric: Annotated[Metric, shorthand("name")] | None = Field(
        default=None, description="What a finished run must report."
    )

    parent: Annotated[From, shorthand("sweep")] | None = Field(
        default=None, alias="from", description="Another sweep, each of whose points is crossed with this one's."
    )
    tune: dict[str, TunedAxis] = Field(default={}, description="For each point, walk these axes to the best value.")
    search: Search | None = Field(default=None, description="For each point, an Optuna study.")
    target: Target | None = Field(default=None, description="Run only the points that best predict these big runs.")
    branch: str | None = Field(default=None, description="Points that differ only in this budget share a trunk.")
    budget: Budget | None = Field(default=None, description="No new run starts past this cap.")
    expect: Line | None = Field(
        default=None, description="Another sweep, whose curves and law say what to expect. Relative to this file."
    )
    stop: StopSection = Field(default=StopSection(), description="When to stop a run before its end.")
    notify: Notify | None = Field(default=None, description="Who is told when runs finish, fail or go off track.")
    wandb: Annotated[Mirror, shorthand("project")] | None = Field(default=None, description="Mirror the runs in W&B.")
    fit: Annotated[FitSection, shorthand("law")] | None = Field(default=None, description="Defaults for `sweep fit`.")
