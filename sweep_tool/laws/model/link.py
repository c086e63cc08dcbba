"""From a loss to a benchmark score. The law predicts the loss, so a score needs nothing else of it.

    score = floor + (ceiling - floor) * sigmoid(a - b * ln loss)

The floor is near what guessing scores. The ceiling is somewhat below 1, because some questions have wrong labels.
"""

from dataclasses import dataclass

import numpy as np
import scipy  # which loads each of its slow parts on first use

from sweep_tool.laws.estimate import Array

FEWEST_RUNS = 4

_FLOOR_NEAR_CHANCE = 0.03  # the deviation of its prior
_FLOOR_NEAR_LOWEST = 0.1  # the same, if chance is not given
_CEILING = (0.9, 0.1)
_LOG_SLOPE = (np.log(4.0), 1.0)
_REACH = 0.1  # in log loss. A run this far above the lowest counts half, since predictions lie below the lowest.
_MISFIT = 0.2  # the deviation of a prediction, as a share of its gain over the best run
_DRIFT = 0.2  # a further one, for each unit of log loss below the best run. A task may take off or stall there.
_LEAST_NOISE = 0.002
_DEVIATIONS = 1.96
_CLEARLY_ABOVE = (0.015, 1.0)  # the worst runs: in score, and in deviations of the noise


@dataclass(frozen=True, kw_only=True)
class Link:
    """Scores are fractions here. It holds only what JSON can."""

    # The logit at the lowest loss, the log of the slope, the floor and the ceiling. Empty if the loss is -ln(score).
    params: list[float]
    covariance: list[list[float]]
    lowest_loss: float
    noise: float  # the deviation of a single run's score, which a finite test set causes
    worst: float  # the score at the highest loss that was fitted
    drift: float = 0.0

    def curve(self, loss: Array) -> Array:
        return _curve(np.array(self.params), np.log(loss / self.lowest_loss)) if self.params else np.exp(-loss)

    @property
    def floor(self) -> float:
        return self.params[2] if self.params else 0.0

    @property
    def best(self) -> float:
        return float(self.curve(np.array([self.lowest_loss]))[0])

    @property
    def is_near_chance(self) -> bool:
        """Whether the best runs score hardly more than the worst. Nothing then says when larger ones will."""
        margin, deviations = _CLEARLY_ABOVE
        return self.best - self.worst < max(margin, deviations * self.noise)

    def with_bounds(self, loss: Array, low: Array, high: Array) -> tuple[Array, Array, Array]:
        """Return the score at a predicted loss, and its bounds: for the loss's error, the link's and the test set's."""
        theta, logs, score = np.array(self.params), np.log(loss / self.lowest_loss), self.curve(loss)
        variance = (_MISFIT * np.maximum(0, score - self.best)) ** 2 + (self.drift * np.minimum(logs, 0)) ** 2
        if self.params:  # otherwise the law's own interval has the noise
            slopes = np.array([_curve(theta + step, logs) - score for step in 1e-6 * np.eye(len(theta))]) / 1e-6
            variance += (slopes * (np.array(self.covariance) @ slopes)).sum(axis=0) + self.noise**2
        below, above = (np.hypot(self.curve(end) - score, _DEVIATIONS * np.sqrt(variance)) for end in (high, low))
        return score, np.clip(score - below, 0, 1), np.clip(score + above, 0, 1)


def _curve(theta: Array, logs: Array) -> Array:
    logit, log_slope, floor, ceiling = theta
    return floor + (ceiling - floor) * scipy.special.expit(logit - np.exp(log_slope) * logs)


def direct_link(score: Array, noise: float) -> Link:
    """Return the link for a law of -ln(score). `noise` is the deviation of the log of that."""
    best = float(np.clip(score.max(), 1e-3, 1 - 1e-3))
    noise = -noise * best * float(np.log(best))
    # The lowest and the highest of many runs lie some deviations apart by luck alone.
    worst = min(best, float(score.min()) + 4 * noise)
    return Link(params=[], covariance=[], lowest_loss=-float(np.log(best)), noise=noise, worst=worst)


def fit_link(loss: Array, score: Array, chance: float | None, least_noise: float = 0.0) -> Link:
    logs = np.log(loss / loss.min())
    weights = 1 / (1 + logs / _REACH)
    floor = (chance, _FLOOR_NEAR_CHANCE) if chance is not None else (float(score.min()), _FLOOR_NEAR_LOWEST)
    means, deviations = np.array([(0.0, 4.0), _LOG_SLOPE, floor, _CEILING]).T
    bounds = ([-20, -3, 0, min(0.999, max(0.5, score.max()))], [20, 5, 1, 1])

    def residuals(theta: Array, noise: float) -> Array:
        return np.concatenate([np.sqrt(weights) * (_curve(theta, logs) - score) / noise, (theta - means) / deviations])

    theta, noise = np.clip(means, *bounds), 0.01
    for _ in range(3):  # the noise and the curve each depend on the other
        solved = scipy.optimize.least_squares(residuals, theta, bounds=bounds, args=(noise,))
        theta, misses = solved.x, _curve(solved.x, logs) - score
        variance = np.average(misses**2, weights=weights) * len(score) / max(1, len(score) - 3)
        noise = max(_LEAST_NOISE, least_noise, float(np.sqrt(variance)))
    return Link(
        params=theta.tolist(),
        covariance=np.linalg.inv(solved.jac.T @ solved.jac).tolist(),
        lowest_loss=float(loss.min()),
        noise=noise,
        worst=float(_curve(theta, logs).min()),
        drift=_DRIFT,
    )
