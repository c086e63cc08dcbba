"""What a law of the loss declares: its inputs, its parameters, one function, and the cost of a run.

The solver, the intervals and the chooser know nothing else of it. `tests/laws/test_law_contract.py` holds each law to
this.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from sweep_tool.laws.estimate import Array, Details, Estimate, Normal, Params, Rows
from sweep_tool.laws.model.cost import Cost
from sweep_tool.laws.model.edge import Edge
from sweep_tool.laws.model.inputs import Input, Labelled, Size, Widths
from sweep_tool.laws.model.rules import Rule
from sweep_tool.laws.model.timing import Timing
from sweep_tool.laws.options import LawSpec
from sweep_tool.laws.table.compute import ARGUMENT_OF_ROLE, SIZES
from sweep_tool.laws.table.runs import Runs

USUAL_BITS = 16.0  # of a weight, where the table does not say
_USUAL_SPREAD = 0.4  # the log of the median loss over the lowest is below this in published tables of losses
_FARTHEST = 12  # deviations from a prior's mean; only so that nothing overflows


@dataclass(frozen=True)
class Parameter:
    """One unknown, on the scale on which it is solved for. Either all of a law's have a prior, or none has."""

    name: str
    low: float
    high: float
    prior: Normal | None = None

    @classmethod
    def near(cls, name: str, mean: float, deviation: float) -> "Parameter":
        return cls(name, mean - _FARTHEST * deviation, mean + _FARTHEST * deviation, Normal(mean, deviation))


class Anchors(NamedTuple):
    """What parameters are measured from while they are solved for, which undoes most of their correlation."""

    lowest_loss: float
    middles: dict[str, float]  # the mean log of each of N, D and C

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "Anchors":
        return cls(float(rows.loss.min()), {role: float(np.log(rows[role]).mean()) for role in SIZES if role in rows})


class Starts(NamedTuple):
    """Values for the solver to start from. It tries the `keep` that fit best."""

    values: Params
    keep: int


class Plausible(NamedTuple):
    """A parameter's best value, and the range of those that fit about as well."""

    best: float
    low: float
    high: float


class Law(ABC):
    is_regularised: ClassVar[bool] = False  # whether priors fill in what the runs leave open
    interpolates_widths: ClassVar[bool] = False  # whether it predicts bit widths that were not run

    formula: str

    def __init__(self, inputs: Sequence[Input]) -> None:
        self.inputs = list(inputs)
        self.cost = Cost()
        self.weight_bits = USUAL_BITS  # unless an input says
        self.edge: Edge | None = None  # once it is fitted, if it has a rate
        self.rules: list[Rule] = []
        self.timing = Timing([])

    @classmethod
    @abstractmethod
    def read(cls, frame: pd.DataFrame, spec: LawSpec) -> tuple[Self, Runs]:
        """Read the columns that the law needs, and make it."""

    @classmethod
    @abstractmethod
    def restore(cls, estimate: Estimate) -> Self:
        """Rebuild the law that an estimate came from."""

    def settled(self, runs: Runs) -> Self:
        """Return the law as it is to be fitted, once the runs that stand for each point are known."""
        return self

    def details(self) -> Details:
        """Return what `restore` needs."""
        return {}

    @abstractmethod
    def parameters(self, rows: pd.DataFrame) -> list[Parameter]:
        """List the unknowns of a fit to these rows."""

    @abstractmethod
    def starts(self, rows: pd.DataFrame) -> list[Starts]: ...

    @abstractmethod
    def natural(self, solved: Params, anchors: Anchors) -> Params:
        """Convert the unknowns to the parameters as the formula writes them."""

    @abstractmethod
    def function(self, params: Params, rows: Rows) -> Array:
        """Return the loss. Parameters and rows broadcast against each other.

        Here and in `natural`, use only arithmetic and NumPy's ufuncs on parameters, so that `solver/descent.py` can
        differentiate it.
        """

    def roughness(self, params: Params, rows: pd.DataFrame) -> Array:
        """Return how much worse than usual it describes each row under the first set of parameters, in log loss."""
        return np.zeros(len(rows))

    def refusal(self, rows: pd.DataFrame) -> str | None:
        """Say why these rows cannot determine the law, if it has a reason of its own."""
        return None

    def is_too_uncertain(self, name: str, values: Plausible, lowest_loss: float) -> bool:
        """Return whether a parameter's range is so wide that it should be reported as not identified."""
        if values.low > 0:
            return values.high > 5 * values.low
        return values.high - values.low > 2 * abs(values.best)

    def headline_parameters(self, names: list[str]) -> list[str]:
        """Choose the parameters that deserve a warning when outliers move them."""
        return names

    # The rest follows from the above.

    def loss(self, params: Params, rows: Rows) -> Array:
        """Return the loss for each set of parameters and each row, in the shape (sets, rows)."""
        with np.errstate(all="ignore"):
            return self.function({name: values[:, None] for name, values in params.items()}, rows)

    @property
    def sizes(self) -> list[str]:
        """Those of N, D and C that the loss depends on."""
        return [each.key for each in self.inputs if each.key in SIZES]

    @property
    def other_inputs(self) -> list[Input]:
        return [each for each in self.inputs if each.key not in SIZES]

    @property
    def labelled(self) -> list[Labelled]:
        """Its precisions and categories."""
        return [each for each in self.inputs if isinstance(each, Labelled)]

    @property
    def arms(self) -> Labelled | None:
        return next((each for each in self.labelled if each.is_arms), None)

    @property
    def has_choices(self) -> bool:
        """Whether a recipe has more to choose than the size and the tokens."""
        return False

    @property
    def precision(self) -> Widths | None:
        """The input that gives the width of the weights."""
        return next((each for each in self.inputs if isinstance(each, Widths)), None)

    @property
    def rate(self) -> Input | None:
        """The learning rate, if that is a variable."""
        return None

    def implied(self, given: Mapping[str, Any] | pd.DataFrame) -> dict[str, Any]:
        """Return the sizes that follow from the other inputs that are given, by key."""
        return {key: values for each in self.other_inputs for key, values in each.implied(given).items()}

    def held(self, *, has_memory: bool) -> list[Labelled]:
        """List the inputs that no recipe chooses. A limit on memory makes a choice of the precision."""
        return [each for each in self.labelled if each.is_held and not (has_memory and each is self.precision)]

    def keys(self, rows: Rows) -> list[str]:
        """List the columns of these rows that the loss depends on."""
        return [key for each in self.inputs for key in each.keys.values() if key in rows]

    def point_keys(self, rows: pd.DataFrame) -> list[str]:
        """List the columns in which rows must agree to be tries at the same point."""
        return self.keys(rows)

    def flops(self, rows: Rows) -> Array | None:
        """Count FLOPs as a recipe's budget does."""
        if all(role in rows for role in self.cost.sizes_read):
            return self.cost.of_training(self.numbers(rows))
        return np.asarray(rows["C"], float) if "C" in rows else None

    def numbers(self, rows: Rows) -> dict[str, Array]:
        """Return what a run's cost may depend on."""
        numbers = {role: np.asarray(rows[role], float) for role in SIZES if role in rows}
        numbers["bits"] = self.precision.bits(rows) if self.precision else np.asarray(self.weight_bits)
        for each in self.other_inputs:
            numbers |= each.numbers(rows)
        return numbers


def size_inputs(roles: Sequence[str]) -> list[Input]:
    return [Size(name=ARGUMENT_OF_ROLE[role], key=role) for role in roles]


def stretch_of(loss: Array) -> float:
    """Return how many times more a metric varies than a loss does. It is 1 for a loss, and more for a perplexity."""
    return max(1.0, float(np.log(np.median(loss) / loss.min())) / _USUAL_SPREAD)
