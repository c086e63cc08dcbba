"""What a sweep file may say of a trainer."""

import re
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from sweep_tool.spec.schema.fields import (
    Count,
    DeclaredRoles,
    Duration,
    Model,
    Regex,
    Texts,
    Word,
    Words,
    listed,
    shorthand,
    signal_name,
)


class Flags(Model):
    style: Literal["--key=value", "--key value", "key=value", "+key=value", "++key=value", "hydra", "json", "none"] = (
        "--key=value"
    )
    rename: dict[str, Word] = Field(default={}, description="An arg's name, or its first part: the trainer's for it.")
    quote: bool | None = Field(
        default=None, description="Under key=value, quote for Hydra. Left out: unless the script never mentions Hydra."
    )
    nulls: bool | None = Field(
        default=None, description="Whether to pass an arg that is null as null, or leave it out."
    )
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
        default=None, description="End an attempt whose step has not moved for this long. Left out: an hour or more."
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
    framework: bool = Field(default=False, description="Record what Hugging Face's Trainer or Lightning logs.")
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
    config: str | None = Field(
        default=None, description="A YAML, TOML or JSON file. ${run.config} is then a copy of it, with args merged in."
    )
    # With `default`, pydantic would make deep copies for every point, which is a third of planning.
    flags: Annotated[Flags, shorthand("style")] = Field(default_factory=cache(Flags), description="How args are spelt.")
    launcher: Annotated[Launcher, shorthand("kind")] = Field(
        default=Launcher(), description="What starts its processes."
    )
    env: dict[str, Word | bool | None] = Field(default_factory=dict, description="Extra environment variables.")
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
    retries: int = Field(default=5, ge=0, description="How often a run goes on by itself after a crash or a stall.")
    steps: float | None = Field(
        default=None, gt=0, description="Its last step, for progress. Left out: the parameter with the role steps."
    )
    roles: DeclaredRoles = Field(default_factory=dict, description="What its own keys mean, as in {eta: lr}.")
    branch: Branching | None = Field(default=None, description="How its runs can share a trunk.")
    wandb_config: bool = Field(default=False, description="Put its args in wandb.config too, as a W&B agent does.")
    defaults: dict[str, Any] = Field(
        default_factory=dict, description="Its own defaults; an arg equal to one is not part of the id."
    )
    derive: dict[str, str] = Field(
        default_factory=dict, description="Expressions for parameters that a sweep leaves out. They win over defaults."
    )
    shared: Texts = Field(
        default_factory=list, description="Args and variables that name a cache which runs may share."
    )
    volatile: Texts = Field(default_factory=list, description="Args and variables that do not change the result.")
    inputs: Texts = Field(default_factory=list, description="Files whose contents are part of the id.")
    version: Any = Field(default=None, description="Change it to redo runs.")

    @property
    def sign_patterns(self) -> list[str]:
        return [sign.pattern for sign in (self.finished, self.diverged) if sign and sign.pattern]
