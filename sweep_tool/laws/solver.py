"""Damped Gauss-Newton on many starts, or many bootstrap samples, at once."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
OBJECTIVES = ("huber", "log-squares", "squares")
_CELLS = 250_000  # of Jacobians in one batch, so that it stays in the cache


class Model(Protocol):
    """A law on fixed rows. Each row of `theta` is one set of parameters, on the scale on which they are solved for."""

    low: Array
    high: Array

    def values(self, theta: Array) -> Array:
        """(sets, rows)"""

    def with_slopes(self, theta: Array) -> tuple[Array, Array]:
        """The values, and their derivatives as (sets, parameters, rows)."""


@dataclass(frozen=True)
class Objective:
    """A sum over rows: Huber's loss of log residuals, or half the square of log or plain residuals."""

    kind: str = "huber"
    delta: float = 1e-3

    def residuals(self, predicted: Array, loss: Array) -> Array:
        return predicted - loss if self.kind == "squares" else np.log(predicted / loss)

    def total(self, predicted: Array, loss: Array, weights: Array | float = 1.0) -> Array:
        size = np.abs(self.residuals(predicted, loss))
        inner = np.minimum(size, self.delta) if self.kind == "huber" else size
        totals = (weights * inner * (size - inner / 2)).sum(-1)
        return np.where(np.isfinite(totals), totals, np.inf)


def solve(
    model: Model,
    objective: Objective,
    starts: Array,
    loss: Array,
    weights: Array | float = 1.0,
    tolerance: float = 1e-10,
) -> tuple[Array, Array]:
    """The optimum reached from each start, and its objective. `loss` and `weights` may have a row for each start."""
    shape = (len(starts), loss.shape[-1])
    loss, weights = np.broadcast_to(loss, shape), np.broadcast_to(weights, shape)
    size = max(1, _CELLS // (shape[1] * starts.shape[1]))
    with np.errstate(all="ignore"):
        parts = [
            _descend(model, objective, starts[at : at + size], loss[at : at + size], weights[at : at + size], tolerance)
            for at in range(0, len(starts), size)
        ]
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def _descend(
    model: Model, objective: Objective, starts: Array, loss: Array, weights: Array, tolerance: float
) -> tuple[Array, Array]:
    theta = np.clip(starts, model.low, model.high)
    totals = objective.total(model.values(theta), loss, weights)
    damping = np.full(len(theta), 0.3)
    calm = np.zeros(len(theta), int)  # accepted steps in a row that gained next to nothing
    going = np.flatnonzero(np.isfinite(totals))
    for _ in range(int(-40 * np.log10(tolerance))):
        if not going.size:
            break
        step = _step(model, objective, theta[going], loss[going], weights[going], damping[going])
        tried = np.clip(theta[going] + step, model.low, model.high)
        gain = totals[going] - objective.total(model.values(tried), loss[going], weights[going])
        better = gain > 0
        slight = np.abs(gain) <= tolerance * totals[going] + 1e-28
        theta[going[better]] = tried[better]
        totals[going[better]] -= gain[better]
        damping[going] = np.maximum(damping[going] * np.where(better, 0.25, 5.0), 1e-9)
        calm[going] = np.where(slight, calm[going] + 1, calm[going] * ~better)
        going = going[(calm[going] < 2) & (damping[going] < 1e7)]
    return theta, objective.total(model.values(theta), loss, weights)


def _step(model: Model, objective: Objective, theta: Array, loss: Array, weights: Array, damping: Array) -> Array:
    predicted, slopes = model.with_slopes(theta)
    residuals = objective.residuals(predicted, loss)
    scale = 1.0 if objective.kind == "squares" else 1 / predicted
    pull, curvature = weights, weights
    if objective.kind == "huber":
        # Beyond delta a row has no curvature. Reweighted least squares lends it some, which is safe but slow, so
        # that loan shrinks with the damping and the method turns into Newton's as it closes in.
        share = np.minimum(1.0, objective.delta / np.abs(residuals))
        pull = weights * share
        curvature = pull * np.where(share < 1, np.minimum(damping, 1.0)[:, None], 1.0)
    gradient = (slopes @ (pull * residuals * scale)[..., None])[..., 0]
    hessian = (slopes * (curvature * scale**2)[:, None]) @ slopes.transpose(0, 2, 1)
    free = ~(((theta <= model.low) & (gradient > 0)) | ((theta >= model.high) & (gradient < 0)))
    hessian = np.nan_to_num(hessian * free[:, None] * free[..., None], posinf=0, neginf=0)
    diagonal = np.einsum("spp->sp", hessian)
    ridge = 1e-3 * damping**2 + 1e-12
    diagonal += ridge[:, None] * (diagonal + 1e-6 * diagonal.max(1, keepdims=True)) + 1e-200
    return -np.linalg.solve(hessian, np.nan_to_num(gradient * free)[..., None])[..., 0]
