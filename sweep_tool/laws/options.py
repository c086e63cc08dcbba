"""What the user asks of a fit, and the same once it is checked. Uses no NumPy, because planning loads it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

OBJECTIVES = ("huber", "log-squares", "squares")
DEFAULT_DRAWS = 1000
KNOWN = "known from"  # the column that names the file of a run from elsewhere. It is empty for a sweep's own runs.

# A parameter of a formula: a range [low, high] to fit it in, a number, or a formula of earlier names.
Declaration = Sequence[float] | float | str


@dataclass(frozen=True, kw_only=True)
class Options:
    """None stands for an option that was not given. One that names several columns has commas between them."""

    law: str | None = None  # a name or a formula
    n: str | None = None  # the column of model sizes
    d: str | None = None  # the column of tokens
    c: str | None = None  # the column of FLOPs
    loss: str | None = None  # a column, or an expression over columns
    by: str | None = None  # the columns of precisions
    compare: str | None = None  # the columns of recipes
    variables: str | None = None  # the columns that the law describes beside size and tokens
    mixture: str | None = None  # the columns that are shares of one whole
    score: str | None = None  # the columns of benchmark scores
    chance: float | None = None  # what guessing scores
    may_lack_sizes: bool | None = None  # as a table of scores may, whose models all saw the same tokens
    cost: str | None = None  # an expression for a run's FLOPs
    weight_bytes: str | None = None  # an expression for the memory that its weights take
    lr: str | None = None
    batch: str | None = None
    run: str | None = None  # the column that names the run, where rows are checkpoints
    reference: str | float | None = None  # the precision or recipe that the others are measured against
    params: Mapping[str, Declaration] | None = None  # of a formula
    objective: str | None = None
    delta: float | None = None  # Huber's threshold
    draws: int | None = None  # the size of the bootstrap

    @property
    def columns(self) -> dict[str, str]:
        """The columns that the user named, by role."""
        named = {
            "N": self.n,
            "D": self.d,
            "C": self.c,
            "loss": self.loss,
            "bits": self.by,
            "lr": self.lr,
            "batch": self.batch,
            "run": self.run,
        }
        return {role: name for role, name in named.items() if name}

    @property
    def has_variables(self) -> bool:
        return bool(self.variables or self.mixture)

    def over(self, defaults: "Options") -> "Options":
        """Return these options, with those that were not given taken from `defaults`."""
        return replace(defaults, **{name: value for name, value in vars(self).items() if value is not None})


@dataclass(frozen=True)
class Objective:
    """A sum over rows: Huber's loss of log residuals, or half the square of log or plain residuals."""

    kind: str = "huber"
    delta: float = 1e-3


@dataclass(frozen=True, kw_only=True)
class CheckedOptions:
    """The user's options, checked and with their defaults filled in."""

    law: str  # a name, or the text of a formula
    columns: Mapping[str, str] = field(default_factory=dict)  # the columns that the user named, by role
    variables: Sequence[str] = ()  # as the table spells them
    mixture: Sequence[str] = ()
    may_lack_sizes: bool = False
    cost: str | None = None
    weight_bytes: str | None = None
    reference: object = None  # the precision or recipe whose efficiency is 1; None for the usual one
    params: Mapping[str, Declaration] = field(default_factory=dict)
    objective: Objective = field(default_factory=Objective)
    draws: int  # the size of the bootstrap


def joined_names(names: str | Sequence[str] | None) -> str | None:
    """Write a list of columns as the command line does, with commas between them."""
    return names if names is None or isinstance(names, str) else ",".join(names)


def split_names(names: str | None) -> list[str]:
    return [name.strip() for name in (names or "").split(",") if name.strip()]
