"""What a run costs in FLOPs, and in bytes of weights. The user may give an expression for each."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws.estimate import Array
from sweep_tool.laws.table import arithmetic, compute
from sweep_tool.roles import Role, Roles

_ROLE_OF_NAME = {"n_params": "N", "tokens": "D"}
_FORWARD_SHARE = 1 / 3  # of a training step's FLOPs, so serving a token takes 2 N

Numbers = Mapping[str, Array]  # N, D, C, `bits` and the numeric variables, as far as they are known


@dataclass(frozen=True)
class Cost:
    flops: str | None = None  # None for 6 N D
    weight_bytes: str | None = None  # None for N bits / 8
    total_size: str | None = None  # the column of all parameters, where N counts only the active ones

    def check(self, known: Collection[str]) -> None:
        """Refuse an expression that reads anything but these names."""
        for option, text in (("cost", self.flops), ("weight_bytes", self.weight_bytes)):
            for name in arithmetic.parse(text).names if text else ():
                if _ROLE_OF_NAME.get(name, name) not in known:
                    raise SweepError(f"{option} reads {name}, which is no number of this law{suggest(name, known)}")

    @cached_property
    def _flops(self) -> arithmetic.Arithmetic:
        return arithmetic.parse(self.flops or "6 * N * D")

    @cached_property
    def _weight_bytes(self) -> arithmetic.Arithmetic:
        return arithmetic.parse(self.weight_bytes or "N * bits / 8")

    @property
    def sizes_read(self) -> list[str]:
        """Those of N and D that the FLOPs depend on."""
        read = {_ROLE_OF_NAME.get(name, name) for name in self._flops.names}
        return [role for role in ("N", "D") if role in read]

    def of_training(self, numbers: Numbers) -> Array:
        return _evaluate(self._flops, numbers)

    def of_serving(self, numbers: Numbers, tokens: float) -> Array:
        if "D" not in self.sizes_read:
            return 2 * numbers["N"] * tokens
        return _FORWARD_SHARE * self.of_training({**numbers, "D": np.asarray(tokens)})

    def third_size(self, numbers: Numbers) -> dict[str, Array]:
        """Return the one of N, D and C that follows from the others, if one does."""
        if self.flops is None:
            return compute.third_size(numbers)
        match self.sizes_that_follow(numbers):
            case ["C"]:
                return {"C": self.of_training(numbers)}
            case [role]:
                return {role: compute.inverse(lambda size: self.of_training({**numbers, role: size}), numbers["C"])}
        return {}

    def sizes_that_follow(self, known: Collection[str]) -> list[str]:
        lacking = [role for role in (*self.sizes_read, "C") if role not in known]
        return lacking if len(lacking) == 1 else []

    def size_that_costs(self, flops: Array, numbers: Numbers, *, served: float) -> Array:
        """Return the N for which training and serving together take these FLOPs."""

        def in_all(size: Array) -> Array:
            return self.of_training({**numbers, "N": size}) + self.of_serving({**numbers, "N": size}, served)

        return compute.inverse(in_all, flops)

    def bytes_of(self, numbers: Numbers) -> Array:
        return _evaluate(self._weight_bytes, numbers)

    def size_that_fills(self, memory: float, numbers: Numbers) -> Array:
        """Return the N whose weights take this many bytes."""
        if self.weight_bytes is None:
            return 8 * memory / numbers["bits"]
        return compute.inverse(lambda size: self.bytes_of({**numbers, "N": size}), np.asarray(memory))


def flops_of_parameters(cost: str, params: Mapping[str, object], roles: Roles) -> float | None:
    """Evaluate a cost for one point of a sweep. Return None if it reads anything but the point's numbers."""
    named = {"N": roles.amount(Role.SIZE, params), "D": roles.amount(Role.TOKENS, params)}
    numbers = {
        name: np.asarray(float(value)) for name, value in {**params, **named}.items() if isinstance(value, int | float)
    }
    with suppress(KeyError, SweepError), np.errstate(all="ignore"):
        flops = float(_cost(cost).of_training(numbers))
        return flops if 0 < flops < np.inf else None
    return None


_cost = cache(Cost)


def _evaluate(expression: arithmetic.Arithmetic, numbers: Numbers) -> Array:
    return expression.evaluate({name: numbers[_ROLE_OF_NAME.get(name, name)] for name in expression.names})
