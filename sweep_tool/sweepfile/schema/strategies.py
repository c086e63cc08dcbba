"""The sections tune, search, target, from and budget."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from sweep_tool.costs import COSTS
from sweep_tool.errors import suggest
from sweep_tool.language.floats import has_fraction
from sweep_tool.language.values import parse_counts
from sweep_tool.sweepfile.schema.fields import Count, Line, Model, Share, Texts, shorthand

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
