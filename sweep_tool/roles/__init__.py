"""What each key, column and metric means. No other folder reads meaning from a name.

Planning and workers load this folder, so it needs neither NumPy nor pandas.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

from sweep_tool.errors import suggest
from sweep_tool.names import unit_of_whole_name
from sweep_tool.suffixes import parse_count


class Role(StrEnum):
    SIZE = "size"  # the parameters that each token passes through
    TOTAL_SIZE = "total_size"  # all of them, where experts make that more
    TOKENS = "tokens"
    STEPS = "steps"
    FLOPS = "flops"
    SEED = "seed"
    LR = "lr"
    BATCH = "batch"
    WEIGHT_DECAY = "weight_decay"
    MOMENTUM = "momentum"
    HYPERPARAMETER = "hyperparameter"
    PRECISION = "precision"
    WIDTH = "width"
    DEPTH = "depth"
    SEQ_LEN = "seq_len"
    SCHEDULE = "schedule"
    UNIQUE_TOKENS = "unique_tokens"
    EPOCHS = "epochs"
    SHARE = "share"
    NUMBER = "number"
    CATEGORY = "category"
    LOSS = "loss"
    SCORE = "score"
    METRIC = "metric"  # any other measurement
    GPU_HOURS = "gpu_hours"
    GPUS = "gpus"  # how many a run had
    GPU_KIND = "gpu_kind"
    STATE = "state"
    RUN = "run"  # names the run, where rows are checkpoints
    TASK = "task"  # names the benchmark, where a run has a row for each
    IGNORE = "ignore"


SCALES = (Role.SIZE, Role.TOKENS, Role.FLOPS)
HYPERPARAMETERS = (Role.BATCH, Role.LR, Role.WEIGHT_DECAY, Role.MOMENTUM, Role.HYPERPARAMETER)  # each has a best value
COUNTS = (*SCALES, Role.TOTAL_SIZE, Role.STEPS, Role.UNIQUE_TOKENS)  # which may be written as 3B
MEASUREMENTS = (Role.LOSS, Role.SCORE, Role.METRIC, Role.GPU_HOURS)
NOT_SETTINGS = (*MEASUREMENTS, Role.GPUS, Role.GPU_KIND, Role.STATE, Role.RUN, Role.TASK, Role.IGNORE)
ONLY_ONE = (*SCALES, Role.STEPS)

# Run ids and the names of walks depend on these, so they hold whatever is guessed, and can never change.
COUNT_KEYS = frozenset({"tokens", "n_params", "flops"})  # under these keys, a sweep file's `3B` is read as a number
SEED_KEY = "seed"  # runs that differ only in it, or in a declared seed, share a walk or a study

TRAINING_LOSSES = ("loss", "train_loss", "train/loss", "train.loss")  # the metrics that show a run's progress
ENDED_WELL = "done"


@dataclass(frozen=True)
class Roles:
    by_name: Mapping[str, Role] = field(default_factory=dict)
    declared: frozenset[str] = frozenset()
    main: Mapping[Role, str] = field(default_factory=dict)  # of the names that have a role, the one that stands for it
    tied: Mapping[Role, Sequence[str]] = field(default_factory=dict)  # where several could, so that none does

    def of(self, name: str) -> Role | None:
        return self.by_name.get(name)

    def name(self, role: Role) -> str | None:
        return self.main.get(role)

    def names(self, *roles: Role) -> list[str]:
        return [name for name, role in self.by_name.items() if role in roles]

    def without_seeds(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self.of(name) is not Role.SEED]

    @cached_property
    def counted(self) -> list[str]:
        """The names under which `250M` can only be a number."""
        return self.names(Role.TOKENS, Role.UNIQUE_TOKENS, Role.STEPS, Role.FLOPS)

    def amount(self, role: Role, values: Mapping[str, Any]) -> float | None:
        """Return a run's size, its tokens or the like, if it has a positive one."""
        name = self.main.get(role, "")
        value = values.get(name)
        if isinstance(value, str):
            value = parse_count(value)
        if isinstance(value, bool) or not isinstance(value, int | float) or not value > 0:
            return None
        return value if (unit := unit_of_whole_name(name)) == 1 else value * unit

    def flops(self, values: Mapping[str, Any]) -> float | None:
        """Return the cost of training a run: its own FLOPs, or else 6 N D."""
        name = self.main.get(Role.FLOPS, "")
        if own := self.amount(Role.FLOPS, values):
            return float(own)
        if values.get(name) == 0:  # as an evaluation may say
            return 0.0
        size, tokens = self.amount(Role.SIZE, values), self.amount(Role.TOKENS, values)
        return 6.0 * size * tokens if size and tokens else None

    def as_json(self) -> dict[str, dict[str, Any]]:
        """List what is declared, and the guesses that anything rests on."""
        return {
            name: {"role": role.value, "declared": name in self.declared}
            for name, role in self.by_name.items()
            if name in self.declared
            or role not in NOT_SETTINGS
            or (name == self.main.get(role) and role not in (Role.METRIC, Role.IGNORE))
        }

    def saved(self) -> dict[str, Any]:
        return {"by_name": self.by_name, "declared": sorted(self.declared), "main": self.main}

    @classmethod
    def restored(cls, saved: Mapping[str, Any]) -> "Roles":
        by_name = {name: Role(role) for name, role in saved["by_name"].items()}
        return cls(by_name, frozenset(saved["declared"]), {Role(role): name for role, name in saved["main"].items()})


def describe(roles: Mapping[str, Mapping[str, Any]]) -> str:
    """Put the result of `as_json` in a line."""
    return ", ".join(
        f"{name}: {each['role']}{' (declared)' if each['declared'] else ''}" for name, each in roles.items()
    )


def role_named(text: object) -> Role:
    known = [role.value for role in Role]
    if text not in known:
        raise ValueError(f"there is no role '{text}'{suggest(str(text), known)}")
    return Role(str(text))


def overriding(higher: Mapping[str, Role], lower: Mapping[str, Role]) -> dict[str, Role]:
    """Merge two sets of declarations. A run has one size, so naming another takes the role from the first."""
    replaced = set(higher.values()) & set(ONLY_ONE)
    return {**higher, **{name: role for name, role in lower.items() if name not in higher and role not in replaced}}
