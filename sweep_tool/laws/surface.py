"""The loss over N and D as E + (A / N^alpha + B / D^beta)^gamma, with weak priors. `auto` and comparisons fit it.

An effect multiplies N, D or both in some of the rows. That is how a precision or a recipe enters.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from sweep_tool.laws.estimate import Params
from sweep_tool.laws.priors import Prior
from sweep_tool.laws.solver import Array, Objective

OWN_NAMES = ("E", "A", "B", "alpha", "beta", "gamma")


class Belief(NamedTuple):
    """A parameter is near `middle`, give or take a factor of exp(`deviation`)."""

    middle: float
    deviation: float


# Round figures, among those that published laws for language models have. E, and the two terms at the middle of the
# data, are measured against the lowest loss, so the loss may have any unit.
_BELIEFS = {
    "E": Belief(0.6, 0.35),
    "A": Belief(0.2, 5.0),
    "B": Belief(0.2, 5.0),
    "alpha": Belief(0.45, 0.35),
    "beta": Belief(0.45, 0.35),
    "gamma": Belief(0.6, 0.5),
}
_DEVIATION_OF_EXPONENT_RATIO = 0.25  # of log(alpha / beta), about 0
_FARTHEST = 12  # deviations from a belief; only so that nothing overflows


class Effect(NamedTuple):
    """A parameter x that multiplies each row's N by x^`on_size` and its D by x^`on_tokens`."""

    name: str
    on_size: Array
    on_tokens: Array
    deviation: float  # of the prior on log x, about 0


class Surface:
    """The law on fixed rows, for the solver. Theta holds the log of each parameter, and the effects come last."""

    def __init__(self, rows: pd.DataFrame, effects: Sequence[Effect] = (), ones: Sequence[str] = ()) -> None:
        """`ones` names parameters that are 1 by definition, such as the reference's efficiency."""
        self.ones = ones
        self.names = [*OWN_NAMES, *(effect.name for effect in effects)]
        self.lowest_loss = float(rows.loss.min())
        logs = np.log(rows[["N", "D"]].to_numpy(float)).T
        self.middle_size, self.middle_tokens = logs.mean(axis=1)
        self.log_size, self.log_tokens = logs - logs.mean(axis=1, keepdims=True)
        self.on_size = np.array([effect.on_size for effect in effects], float).reshape(-1, len(rows))
        self.on_tokens = np.array([effect.on_tokens for effect in effects], float).reshape(-1, len(rows))

        beliefs = [*(_BELIEFS[name] for name in OWN_NAMES), *(Belief(1.0, effect.deviation) for effect in effects)]
        middles, deviations = np.array(beliefs).T
        self.expected = np.log(middles)
        self.low, self.high = self.expected - _FARTHEST * deviations, self.expected + _FARTHEST * deviations
        each = dict(zip(self.names, np.eye(len(self.names)), strict=True))
        self.prior: Prior | None = Prior(
            combinations=np.array([*each.values(), each["alpha"] - each["beta"]]),
            means=np.append(self.expected, 0.0),
            deviations=np.append(deviations, _DEVIATION_OF_EXPONENT_RATIO),
        )

    def _parts(self, theta: Array) -> "_Parts":
        own, effects = theta[:, : len(OWN_NAMES)], theta[:, len(OWN_NAMES) :]
        floor, a, b, alpha, beta, gamma = np.exp(own).T[:, :, None]
        size_power = -alpha * (self.log_size + effects @ self.on_size)
        tokens_power = -beta * (self.log_tokens + effects @ self.on_tokens)
        size_term, tokens_term = a * np.exp(size_power), b * np.exp(tokens_power)
        return _Parts(floor, alpha, beta, gamma, size_power, tokens_power, size_term, tokens_term)

    def values(self, theta: Array) -> Array:
        parts = self._parts(theta)
        return self.lowest_loss * (parts.floor + (parts.size_term + parts.tokens_term) ** parts.gamma)

    def with_slopes(self, theta: Array) -> tuple[Array, Array]:
        parts = self._parts(theta)
        inner = parts.size_term + parts.tokens_term
        reducible = inner**parts.gamma
        by_size_term = parts.gamma * reducible * parts.size_term / inner  # the slope in the log of that term
        by_tokens_term = parts.gamma * reducible * parts.tokens_term / inner
        own = {
            "E": np.broadcast_to(parts.floor, inner.shape),
            "A": by_size_term,
            "B": by_tokens_term,
            "alpha": by_size_term * parts.size_power,
            "beta": by_tokens_term * parts.tokens_power,
            "gamma": parts.gamma * reducible * np.log(inner),
        }
        by_log_size, by_log_tokens = -parts.alpha * by_size_term, -parts.beta * by_tokens_term
        of_effects = by_log_size[:, None] * self.on_size + by_log_tokens[:, None] * self.on_tokens
        slopes = np.concatenate([np.stack([own[name] for name in OWN_NAMES], axis=1), of_effects], axis=1)
        return self.lowest_loss * (parts.floor + reducible), self.lowest_loss * slopes

    def starts(self, loss: Array, objective: Objective) -> Array:
        """Start from the prior's middle, and from either term being the larger by far."""
        theta = np.repeat(self.expected[None], 3, axis=0)
        theta[1, self.names.index("A")] -= 2
        theta[2, self.names.index("B")] -= 2
        return theta

    def params(self, theta: Array) -> Params:
        params = dict(zip(self.names, np.exp(theta).T, strict=True))
        unit = self.lowest_loss ** (1 / params["gamma"])
        params["E"] = params["E"] * self.lowest_loss
        params["A"] = params["A"] * unit * np.exp(params["alpha"] * self.middle_size)
        params["B"] = params["B"] * unit * np.exp(params["beta"] * self.middle_tokens)
        return params | {name: np.ones(len(theta)) for name in self.ones}


class _Parts(NamedTuple):
    floor: Array
    alpha: Array
    beta: Array
    gamma: Array
    size_power: Array  # the log of 1 / N^alpha, with N measured from the middle of the data
    tokens_power: Array
    size_term: Array
    tokens_term: Array


def loss_at(params: Params, size: Array, tokens: Array) -> Array:
    """Return the loss in the shape (sets, rows), for sizes and tokens to which any effects have been applied."""
    floor, a, b, alpha, beta, gamma = (params[name][:, None] for name in OWN_NAMES)
    return floor + (a / size**alpha + b / tokens**beta) ** gamma
