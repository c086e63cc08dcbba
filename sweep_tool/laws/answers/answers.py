"""What every fit answers. `loss.py` does so for the laws of the loss, and two laws through optima have their own."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws.answers.panels import Panel
from sweep_tool.laws.estimate import Estimate
from sweep_tool.laws.model.inputs import Labelled, numbers_of
from sweep_tool.laws.model.law import Law
from sweep_tool.laws.model.timing import Setup, Timing
from sweep_tool.laws.table import compute
from sweep_tool.laws.table.compute import ARGUMENT_OF_ROLE
from sweep_tool.laws.table.groups import joint_label
from sweep_tool.laws.table.numbers import parse_bytes, parse_one


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What a recipe must allow for, beside its FLOPs and the values that it is given."""

    memory: float | None = None  # the bytes that the weights may take
    serve_tokens: float | None = None  # that the budget must also cover
    # Either of these takes the place of a budget in FLOPs.
    gpu_hours: float | None = None
    loss: float | None = None  # to reach as cheaply as possible
    setup: Setup = field(default_factory=dict, compare=False)

    @property
    def sets_the_budget(self) -> bool:
        return bool(self.gpu_hours or self.loss)


class Answers:
    """A subclass overrides the questions that it can answer, and refuses the others."""

    backtest_subject = "their loss"  # completes "fitted without the largest runs, it misses ..."
    arms: Labelled | None = None
    timing = Timing([])
    has_choices = False  # beside the size and the tokens

    def __init__(self, name: str, estimate: Estimate) -> None:
        self.name, self.estimate = name, estimate

    @property
    def arm_argument(self) -> str:
        """What questions and answers call a run's arm."""
        return self.arms.name if self.arms else "bits"

    def arm_names(self) -> list[str]:
        """List the arms, the reference first."""
        return list(dict.fromkeys([self.arms.reference, *self.arms.levels])) if self.arms else []

    def for_each_held(self, asked: pd.DataFrame) -> pd.DataFrame:
        """Repeat a question for each value of what it leaves out and no recipe chooses, such as the dataset."""
        return asked

    def names(self) -> list[str]:
        """List what a question may give, beside sizes."""
        return []

    def panels(self) -> list[Panel]:
        """List the panels of the fit's figure, in order."""
        raise self._predicts_no_loss()

    def predict(self, asked: pd.DataFrame) -> pd.DataFrame:
        """Add to each row of `asked` the law's prediction and its interval."""
        raise self._predicts_no_loss()

    def allocate(self, asked: pd.DataFrame, limits: Limits) -> pd.DataFrame:
        """Add to each row of `asked` the best value of all that it leaves open."""
        raise self._predicts_no_loss()

    def held_at(self, wanted: Mapping[str, Any]) -> dict[str, str]:
        """Return the values at which a frontier holds its categories: the `wanted` ones, and else the first dataset."""
        return {}

    def frontier(self, budgets: Iterable[float], group: str | None, held: Mapping[str, str]) -> pd.DataFrame:
        """Return the lowest `loss` that each budget of `flops` can buy, between `low` and `high`."""
        raise self._predicts_no_loss()

    def difference(self, asked: pd.DataFrame, limits: Limits, margin: float) -> pd.DataFrame:
        """Return a row for each row of `asked` and each arm but the reference."""
        raise self._predicts_no_loss()

    def has_open_width(self, given: Collection[str]) -> bool:
        """Say whether there is a bit width to choose, once these names are given."""
        return False

    def best_bits(self, asked: pd.DataFrame, limits: Limits) -> pd.DataFrame:
        """Rank the precisions by the best loss that each reaches within the limits."""
        raise SweepError("the best bit width needs the law precision or precision-smooth, fitted to known widths")

    def _predicts_no_loss(self) -> SweepError:
        return SweepError(f"the law {self.name} does not predict a loss; fit chinchilla or another loss law")


# From the arguments of a question, such as `predict(n_params="7B")`, to the rows that a law reads.

_ROLE_OF_ARGUMENT = {argument: role for role, argument in ARGUMENT_OF_ROLE.items()}
_AMOUNTS = (*_ROLE_OF_ARGUMENT, "gpu_hours", "gpu_flops", "serve_tokens", "gpus", "days")


def with_group(arguments: Mapping[str, object], column: str | None, group_argument: str) -> dict[str, object]:
    """Gather the arguments that are named after the fit's grouping columns into the one that its law reads."""
    given = {name: value for name, value in arguments.items() if value is not None}
    names = [column] if column in given else [name.strip() for name in (column or "").split(",")]
    present = [name for name in names if name in given]
    if not present or present == [group_argument] == names:
        return given
    if present != names:
        raise SweepError(f"the fit tells runs apart by {' and '.join(map(str, names))}; give a value for each")
    try:
        parts = np.broadcast_arrays(*(np.atleast_1d(np.asarray(given.pop(str(name)), object)) for name in names))
    except ValueError:
        raise SweepError(f"{column} must be single values, or sequences of one length") from None
    return given | {group_argument: [joint_label(values) for values in zip(*parts, strict=True)]}


def tabulate(arguments: Mapping[str, object]) -> pd.DataFrame:
    """Make a table with a row for each question. An argument is one value, a sequence, or None if not given."""
    columns = {}
    for given_name, value in arguments.items():
        if value is None:
            continue
        name = ARGUMENT_OF_ROLE.get(given_name, given_name)
        items = np.atleast_1d(np.asarray(value, object))
        if name in _AMOUNTS:
            items = np.array([parse_one(item, name) for item in items])
            if not (np.isfinite(items) & (items > 0)).all():
                raise SweepError(f"{name} must be above 0")
        columns[name] = items
    if not columns:
        return pd.DataFrame(index=[0])
    try:
        return pd.DataFrame(dict(zip(columns, np.broadcast_arrays(*columns.values()), strict=True))).infer_objects()
    except ValueError:
        raise SweepError(f"{', '.join(columns)} must be numbers, or sequences of one length") from None


def limits_of(memory: Any, serve_tokens: Any, *, gpu_hours: Any = None, loss: Any = None) -> Limits:
    size = None if memory is None else parse_bytes(memory, "memory")
    if size is not None and not 0 < size < np.inf:
        raise SweepError("memory must be above 0")
    amounts = {"serve_tokens": None if serve_tokens in (0, "0") else serve_tokens, "gpu_hours": gpu_hours, "loss": loss}
    found = {name: parse_one(value, name) for name, value in amounts.items() if value is not None}
    if wrong := [name for name, value in found.items() if not 0 < value < np.inf]:
        raise SweepError(f"{wrong[0]} must be above 0")
    return Limits(
        memory=size, serve_tokens=found.get("serve_tokens"), gpu_hours=found.get("gpu_hours"), loss=found.get("loss")
    )


def hours_of(days: Any, gpus: Any) -> Any:
    if gpus is None:
        raise SweepError("days are on some number of GPUs; give gpus too")
    return 24 * days * gpus


def with_numbers(asked: pd.DataFrame, law: Law) -> pd.DataFrame:
    """Read the values of the law's numeric inputs, which the command line gives as text."""
    numeric = [name for each in law.inputs if not isinstance(each, Labelled) for name in each.keys if name in asked]
    return asked.assign(**{name: numbers_of(asked[name]) for name in numeric})


def as_rows(asked: pd.DataFrame, law: Law, law_name: str) -> pd.DataFrame:
    """Check that the law reads all that a question gives, and return the values under their keys."""
    _refuse_others(asked, [name for each in law.inputs for name in each.keys], law_name)
    rows = {role: asked[name].to_numpy(float) for name, role in _ROLE_OF_ARGUMENT.items() if name in asked}
    third = {ARGUMENT_OF_ROLE[role]: values for role, values in compute.third_size(rows).items()}
    for each in law.other_inputs:  # a formula may read a size under its column's name, such as `tokens`
        rows |= each.from_question(asked.assign(**third))
    return pd.DataFrame(rows, asked.index)


def as_sizes(asked: pd.DataFrame, needed: Collection[str], law_name: str) -> pd.DataFrame:
    """Do the same for a law that reads nothing but N, D or C."""
    _refuse_others(asked, [], law_name)
    rows = asked.rename(columns=_ROLE_OF_ARGUMENT)
    rows = rows.assign(**compute.third_size(dict(rows.items())))
    if lacking := [ARGUMENT_OF_ROLE[role] for role in needed if role not in rows]:
        raise SweepError(f"this law needs {' and '.join(lacking)} to predict")
    return rows


def _refuse_others(asked: pd.DataFrame, known: Collection[str], law_name: str) -> None:
    for name in map(str, asked.columns):
        if name == "bits" and name not in known:  # our own name
            raise SweepError(f"the law {law_name} does not depend on bits; fit the law precision")
        if name not in (*known, *_ROLE_OF_ARGUMENT):
            choices = {*known, *_ROLE_OF_ARGUMENT, *ARGUMENT_OF_ROLE}
            raise SweepError(f"this law does not depend on '{name}'{suggest(name, choices)}")
