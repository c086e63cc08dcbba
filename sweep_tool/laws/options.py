"""What the user asks of a fit, and the law that this comes to. Uses no NumPy, because planning loads it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sweep_tool.errors import SweepError
from sweep_tool.roles import Role, Roles, overriding, role_named

DEFAULT_DRAWS = 1000
FEW_DRAWS = 10  # where only predictions are wanted, whose intervals do not rest on them
ARMS = "group"  # under this name, a fit's `columns` has the column of its arms
KNOWN = "known from"  # the column that names the file of a run from elsewhere. It is empty for a sweep's own runs.

# A parameter of a formula: a range [low, high] to fit it in, a number, or a formula of earlier names.
Declaration = Sequence[float] | float | str


@dataclass(frozen=True, kw_only=True)
class Options:
    """None stands for an option that was not given. One that names several columns has commas between them."""

    law: str | None = None  # a name or a formula
    roles: Mapping[str, Role] | None = None  # that were declared. The options for single columns below come first.
    n: str | None = None  # the column of model sizes
    d: str | None = None  # the column of tokens
    c: str | None = None  # the column of FLOPs
    loss: str | None = None  # a column, or an expression over columns
    by: str | None = None  # the columns of precisions
    compare: str | None = None  # the columns that name the arms
    variables: str | None = None  # the columns that the law describes beside size and tokens
    mixture: str | None = None  # the columns that are shares of one whole
    score: str | None = None  # the columns of benchmark scores
    chance: float | None = None  # what guessing scores
    may_lack_sizes: bool | None = None  # as a table of scores may, whose models all saw the same tokens
    cost: str | None = None  # an expression for a run's FLOPs
    weight_bytes: str | None = None  # an expression for the memory that its weights take
    price: float | None = None  # of a GPU-hour
    lr: str | None = None
    batch: str | None = None
    run: str | None = None  # the column that names the run, where rows are checkpoints
    reference: str | float | None = None  # the precision or arm that the others are measured against
    params: Mapping[str, Declaration] | None = None  # of a formula
    objective: str | None = None
    delta: float | None = None  # Huber's threshold
    draws: int | None = None  # the size of the bootstrap
    rules: Mapping[str, str] | None = None  # that a recipe must obey: the text of each, and its `Rule.excess`

    @property
    def declared(self) -> dict[str, Role]:
        """The role of each column that the user named, in whatever way."""
        named = {
            Role.SIZE: self.n,
            Role.TOKENS: self.d,
            Role.FLOPS: self.c,
            Role.LOSS: self.loss,
            Role.PRECISION: self.by,
            Role.LR: self.lr,
            Role.BATCH: self.batch,
            Role.RUN: self.run,
        }
        return overriding({name: role for role, name in named.items() if name}, self.roles or {})

    def for_columns(self, names: Collection[str]) -> "Options":
        """Leave out the roles of other columns. A sweep's were checked against its keys, and a table may lack some."""
        return replace(self, roles={name: role for name, role in (self.roles or {}).items() if name in names} or None)

    @property
    def has_variables(self) -> bool:
        return bool(self.variables or self.mixture)

    def over(self, defaults: "Options") -> "Options":
        """Return these options, with those that were not given taken from `defaults`."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        for name, role in (("n", Role.SIZE), ("d", Role.TOKENS), ("c", Role.FLOPS), ("loss", Role.LOSS)):
            if role in (self.roles or {}).values():
                given.setdefault(name, None)
        given["roles"] = overriding(self.roles or {}, defaults.roles or {}) or None
        return replace(defaults, **given)


@dataclass(frozen=True, kw_only=True)
class LawSpec:
    """Which law to make, and over which columns. How it is then fitted is a `Method`."""

    law: str  # a name, or the text of a formula
    roles: Roles
    variables: Sequence[str] = ()  # as the table spells them, with the shares of a mixture
    arms: str | None = None  # the variable whose values each get a curve and a speed: a precision, or what is compared
    held: Collection[str] = ()  # the variables that no recipe chooses. Each of their values has an answer of its own.
    may_lack_sizes: bool = False
    has_losses: bool = True  # runs that are only planned have none
    cost: str | None = None
    weight_bytes: str | None = None
    price: float | None = None
    reference: object = None  # the arm that the others are measured against; None for the usual one
    params: Mapping[str, Declaration] = field(default_factory=dict)
    rules: Mapping[str, str] = field(default_factory=dict)


def joined_names(names: str | Sequence[str] | None) -> str | None:
    """Write a list of columns as the command line does, with commas between them."""
    return names if names is None or isinstance(names, str) else ",".join(names)


def split_names(names: str | None) -> list[str]:
    return [name.strip() for name in (names or "").split(",") if name.strip()]


def parse_roles(written: Mapping[str, str] | None) -> dict[str, Role] | None:
    found = {}
    for name, text in (written or {}).items():
        try:
            found[name] = role_named(text)
        except ValueError as error:
            raise SweepError(f"{name}: {error}") from None
    return found or None
