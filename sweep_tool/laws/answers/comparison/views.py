"""What a comparison holds. `fit --json` prints it as it is. `low` and `high` bound a 95% interval."""

from typing import TypedDict


class Paired(TypedDict):
    recipe: str
    pairs: int  # settings at which both it and the reference finished
    difference: float  # its mean loss there minus the reference's
    low: float | None  # None for a single pair
    high: float | None


class AtSize(TypedDict):
    recipe: str
    n_params: float
    multiplier: float  # how many times the tokens the reference needs at this size to match it
    low: float
    high: float


class AtCompute(TypedDict):
    recipe: str
    flops: float
    multiplier: float  # how many times the compute the reference needs to match it, each with its best N and D
    low: float
    high: float


class Comparison(TypedDict):
    column: str  # that names the recipe; several are joined by commas
    reference: str
    verdict: str  # one sentence
    paired: list[Paired]
    by_size: list[AtSize]
    by_compute: list[AtCompute]
