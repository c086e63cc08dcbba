"""The sweep file as a whole, and its smaller sections."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from sweep_tool.costs import COSTS
from sweep_tool.laws.options import Options, joined_names
from sweep_tool.sweepfile.axis_values import MAX_POINTS
from sweep_tool.sweepfile.schema.fields import (
    DeclaredRoles,
    Line,
    Model,
    Share,
    Texts,
    Words,
    listed,
    shorthand,
)
from sweep_tool.sweepfile.schema.strategies import Budget, From, Search, Target, TunedAxis
from sweep_tool.sweepfile.schema.trainer import Summary

FORMAT = 1  # the version of the file format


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


class Metric(Model):
    name: str
    goal: Literal["min", "max"] = Field(default="min", description="Left out: min for a loss, and max for a score.")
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
    roles: DeclaredRoles = Field(default={}, description="What keys and metrics mean, as in {eta: lr, rs: seed}.")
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
    budget: Budget = Field(default={}, description=f"No new run starts past these caps: {', '.join(COSTS)}.")
    expect: Line | None = Field(
        default=None, description="Another sweep, whose curves and law say what to expect. Relative to this file."
    )
    stop: StopSection = Field(default=StopSection(), description="When to stop a run before its end.")
    notify: Notify | None = Field(default=None, description="Who is told when runs finish, fail or go off track.")
    wandb: Annotated[Mirror, shorthand("project")] | None = Field(default=None, description="Mirror the runs in W&B.")
    fit: Annotated[FitSection, shorthand("law")] | None = Field(default=None, description="Defaults for `sweep fit`.")
