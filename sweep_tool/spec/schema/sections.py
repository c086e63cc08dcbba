"""The sweep file as a whole, and its sections apart from the trainer and the executor."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from sweep_tool.costs import COSTS
from sweep_tool.errors import suggest
from sweep_tool.laws.options import Options, joined_names
from sweep_tool.spec.axis_values import MAX_POINTS
from sweep_tool.spec.language.values import has_fraction, parse_counts
from sweep_tool.spec.schema.fields import Count, DeclaredRoles, Line, Model, Share, Texts, Words, listed, shorthand
from sweep_tool.spec.schema.trainer import Summary

# The sections tune, search, target, from and budget.

Number = Annotated[float, BeforeValidator(parse_counts), Field(allow_inf_nan=False)]
Pair = Annotated[list[Number], Field(min_length=2, max_length=2)]


class TunedAxis(Model):
    start: Any = Field(default=None, description="A value or an expression. Left out: from the points already tuned.")
    factor: float | None = Field(default=None, ge=1.02, description="Between neighbouring values.")
    values: Annotated[list[Any], Field(min_length=2)] | None = Field(default=None, description="In order.")
    max_runs: int = Field(default=12, ge=3, le=1000, description="Values to try before giving up.")
    predict: bool = Field(default=False, description="Where the tuned points predict the value, train only that.")

    @model_validator(mode="after")
    def _factor_or_values(self) -> "TunedAxis":
        if (self.factor is None) == (self.values is None):
            raise ValueError("give either a factor or a list of values")
        return self


class Dimension(Model):
    log: Pair | None = Field(default=None, description="[low, high], evenly in the logarithm.")
    linear: Pair | None = Field(default=None, description="[low, high]")
    whole: Annotated[list[int], Field(min_length=2, max_length=2)] | None = Field(
        default=None, alias="int", description="[low, high], whole numbers, both included."
    )
    normal: Pair | None = Field(default=None, description="[mean, deviation]")
    log_normal: Pair | None = Field(default=None, description="[mean, deviation] of the natural logarithm.")
    choice: Annotated[list[Any], Field(min_length=1)] | None = None
    step: float | None = Field(default=None, gt=0, description="Round to a multiple of this.")

    @property
    def has_fractions(self) -> bool:
        if self.choice:
            return has_fraction(self.choice)
        return has_fraction([self.step]) if self.step else not self.whole

    @model_validator(mode="after")
    def _one_valid_distribution(self) -> "Dimension":
        if len(self.model_dump(exclude_none=True, exclude={"step"})) != 1:
            raise ValueError("give one of log, linear, int, normal, log_normal and choice")
        if ends := self.log or self.linear or self.whole:
            low, high = ends
            if low >= high or (self.log and low <= 0):
                raise ValueError("the range must be [low, high], and above 0 for log")
        if normal := self.normal or self.log_normal:
            _, deviation = normal
            if deviation <= 0:
                raise ValueError("the deviation must be above 0")
        return self


class Pruner(Model):
    kind: Literal["median", "halving", "hyperband"]
    min_step: Count | None = Field(
        default=None, description="No trial is stopped earlier. Left out: a 27th of the steps."
    )
    factor: int = Field(default=3, ge=2, description="For halving and hyperband: one trial in so many goes on.")
    counts: Literal["steps", "reports"] = Field(default="steps", description="What min_step and the rungs count.")
    after_trials: int = Field(default=2, ge=1, description="For median: trials that must have finished first.")


class Search(Model):
    space: dict[str, Dimension] = Field(description="The keys to search, each with its distribution.")
    trials: int = Field(ge=1, le=10_000, description="For each point. Raise it to go on.")
    parallel: Count = Field(default=4, description="Trials at once, for each point.")
    sampler: Literal["tpe", "random", "qmc"] = "tpe"
    pruner: Annotated[Pruner, shorthand("kind")] | None = None
    seed: int = 0


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


Entry = Annotated[dict[str, Any], Field(min_length=1)]


class Target(Model):
    at: Annotated[list[Entry], Field(min_length=1, max_length=1000), BeforeValidator(_as_list)] = Field(
        description="The runs to predict, by the sweep's own keys, by n_params and tokens, or by flops and limits.",
        json_schema_extra={"type": ["array", "object"]},
    )
    known: Texts = Field(
        default=[], description="Tables or sweep files whose runs are fitted too, relative to this file."
    )
    within: Share | None = Field(default=None, description="Stop once every 95% half-width is this small, as in 2%.")
    margin: Share = Field(default=0.001, description="Under fit.compare, a difference that is too small to matter.")
    parallel: Count = Field(default=1, description="Points under way at once.")
    confirm: bool = Field(default=False, description="Record the prediction, and then train the target itself.")


class From(Model):
    sweep: Line = Field(description="The parent's sweep file, relative to this one.")
    where: Texts = Field(default=[], description="A point of the parent has children when all of these hold.")
    overrides: Texts = Field(default=[], description="For the parent, as on the command line.")


def _caps(written: Any) -> Any:
    if not isinstance(written, dict):
        return written
    for unit, cap in written.items():
        if unit not in COSTS:
            raise ValueError(f"there is no unit '{unit}'{suggest(str(unit), COSTS)}")
        if unit == "runs" and isinstance(cap, float) and not cap.is_integer():
            raise ValueError("runs must be a whole number")
    return {unit: cap for unit, cap in written.items() if cap is not None}


Budget = Annotated[dict[str, Annotated[Number, Field(gt=0)]], BeforeValidator(_caps)]  # a cap for each unit


# The sweep file as a whole, and its smaller sections.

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
    compare: Columns = Field(default=None, description="The column of arms to compare, or several.")
    variables: Columns = Field(default=None, description="The columns that the law describes beside size and tokens.")
    mixture: Columns = Field(default=None, description="The columns that are shares of one whole, or a pattern.")
    score: Columns = Field(default=None, description="Benchmark scores to predict through the loss, or a pattern.")
    chance: float | None = Field(default=None, ge=0, lt=100, description="What guessing scores. Left out: fitted.")
    cost: str | None = Field(default=None, description="An expression for a run's FLOPs. Left out: 6 * N * D.")
    weight_bytes: str | None = Field(
        default=None, description="An expression for the memory of a run's weights. Left out: N * bits / 8."
    )
    reference: str | float | None = Field(
        default=None, description="The precision or arm that the others are measured against."
    )
    price: float | None = Field(default=None, gt=0, description="The money for one GPU-hour.")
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
