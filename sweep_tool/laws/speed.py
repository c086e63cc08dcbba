"""The speed law: the GPU-hours that a run takes on one kind of GPU.

    hours = FLOPs * t * (1 + (N0 / N)^p + b * seq_len / N^(1/3)) * exp(the sum of the other settings' effects)

The second term is what a small model wastes, so efficiency levels off with size. The third is attention. `status` and
`plan` use this too, so it needs neither pandas nor SciPy.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweep_tool.peaks import peak_flops
from sweep_tool.roles import Role, Roles

Array = NDArray[Any]
Settings = Mapping[str, Any]  # by the names of their columns. Each is a number, a label, or an array of those.

CPU = "cpu"  # the kind of runs that had no GPU. Each of their hours is an hour on the clock.
GPUS = "gpus"  # the setting that says how many a run has

# Priors, as a mean and a deviation.
_WASTE = (-1.0, 1.5)  # the log of the second term, at the middle of the runs
_WASTE_POWER = (0.67, 0.15)
_ATTENTION = (np.log(0.07), 0.7)
_OF_A_LEVEL = (0.0, 0.4)  # of a precision or a category, on the log of the time
_SLOPES = {Role.GPUS: (0.02, 0.03), Role.BATCH: (0.0, 0.15), Role.WIDTH: (0.0, 0.3), Role.NUMBER: (0.0, 0.2)}
_NOISE, _RUNS_THAT_IT_IS_WORTH = 0.12, 3  # in the log of the time
_FAR_OUT = 1.5  # deviations, beyond which a run counts for less, as one on a busy node should
# A model of more parameters than this has to recompute activations or be split, which no smaller run shows.
_FITS_EASILY, _SLOWDOWN = np.log(2e9), 0.08  # in the log of the time, for each decade above that and the runs
# Deviations for each decade beyond the runs.
_FASTER, _SLOWER = 0.09, 0.16
_OF_MORE_GPUS = 0.06  # the same, on the slow side, for each decade beyond the most GPUs
_DEVIATIONS = 1.96


@dataclass(frozen=True, kw_only=True)
class Speed:
    """It holds only what JSON can."""

    kind: str  # of GPU; empty if that is not known
    sizes: list[float]  # the logs of the lowest, the middle and the highest N
    ranges: dict[str, list[float]]  # of the log of each number. Beyond it, only more GPUs have more effect.
    levels: dict[str, list[str]]
    seq_len: str | None  # its name
    aspect: list[str]  # the names of the width and the depth, whose ratio is then the first of the numbers
    usual: dict[str, Any]  # the settings of the largest run, for a question that leaves them out
    precision: str | None
    params: list[float]
    covariance: list[list[float]]
    noise: float

    @cached_property
    def _params(self) -> Array:
        return np.array(self.params)

    def _logs(self, settings: Settings) -> dict[str, Array]:
        logs = {
            name: np.log(np.maximum(np.asarray(settings[name], float), 1e-9)) for name in {*self.ranges, *self.aspect}
        }
        return logs | ({self.aspect[0]: logs[self.aspect[0]] - logs[self.aspect[1]]} if self.aspect else {})

    def _log_time(self, params: Array, size: Array, settings: Settings) -> Array:
        """Return the log of the hours for each FLOP."""
        level, waste, power, attention, *effects = params
        shares = 1 + np.exp(waste - power * (np.log(size) - self.sizes[1]))
        if self.seq_len:
            shares = shares + np.exp(attention) * np.asarray(settings[self.seq_len], float) / np.cbrt(size)
        logs = self._logs(settings)
        features = [
            np.clip(logs[name], low, np.inf if name == GPUS else high) - (low + high) / 2
            for name, (low, high) in self.ranges.items()
        ]
        features += [np.asarray(settings[name], str) == each for name, own in self.levels.items() for each in own]
        level = level + _SLOWDOWN * np.maximum(0, np.log(size) - max(_FITS_EASILY, self.sizes[2])) / np.log(10)
        return level + np.log(shares) + sum(effect * each for effect, each in zip(effects, features, strict=True))

    def _slopes(self, params: Array, size: Array, settings: Settings) -> Array:
        at = self._log_time(params, size, settings)
        return np.array(
            [(self._log_time(params + step, size, settings) - at) / 1e-6 for step in 1e-6 * np.eye(len(params))]
        )

    def slopes(self, size: Any, settings: Settings) -> Array:
        """Return those of the log of one run's time in each parameter."""
        return self._slopes(self._params, np.asarray(size, float), {**self.usual, **settings})

    def _at_the_peak(self, settings: Settings) -> float:
        """Return the fewest hours for each FLOP. A format of half the bits may have twice the peak."""
        peak, is_16_bits = peak_flops(self.kind), self.precision is None
        if self.precision:
            is_16_bits = bool(np.all(np.char.endswith(np.asarray(settings[self.precision], str), "16")))
        return 1 / (3600 * peak * (1 if is_16_bits else 2)) if peak else 0.0

    def hours(self, size: Any, flops: Any, settings: Settings) -> Array:
        settings = {**self.usual, **settings}
        each = np.exp(self._log_time(self._params, np.asarray(size, float), settings))
        return np.maximum(each, self._at_the_peak(settings)) * flops

    def with_bounds(self, size: Any, flops: Any, settings: Settings) -> tuple[Array, Array, Array]:
        """Also return the ends of the 95% range of a single run."""
        size, settings = np.atleast_1d(np.asarray(size, float)), {**self.usual, **settings}
        hours, slopes = self.hours(size, flops, settings), self._slopes(self._params, size, settings)
        variance = (slopes * (np.array(self.covariance) @ slopes)).sum(axis=0) + self.noise**2
        beyond = np.maximum(0, np.maximum(np.log(size) - self.sizes[2], self.sizes[0] - np.log(size))) / np.log(10)
        more_gpus = np.maximum(0, self._logs(settings)[GPUS] - self.ranges[GPUS][1]) if GPUS in self.ranges else 0
        faster = np.sqrt(variance + _FASTER**2 * beyond)
        slower = np.sqrt(variance + _SLOWER**2 * beyond + _OF_MORE_GPUS**2 * more_gpus / np.log(10))
        low = np.maximum(hours * np.exp(-_DEVIATIONS * faster), self._at_the_peak(settings) * flops)
        return hours, low, hours * np.exp(_DEVIATIONS * slower)


def bears_on_speed(role: Role | None) -> bool:
    return role in (*_SLOPES, Role.DEPTH, Role.SEQ_LEN, Role.PRECISION, Role.CATEGORY)


def fit_speed(kind: str, size: Array, flops: Array, hours: Array, settings: Settings, roles: Roles) -> Speed:
    """Each setting has a value for every run. Precisions and categories are text."""
    role_of = {name: Role.GPUS if name == GPUS else roles.of(name) for name in settings}
    varied = [name for name in settings if len(set(settings[name])) > 1]

    def having(*wanted: Role, among: list[str] = varied) -> list[str]:
        return [name for role in wanted for name in among if role_of[name] is role]

    sides = having(Role.WIDTH, among=list(settings))[:1] + having(Role.DEPTH, among=list(settings))[:1]
    aspect = sides if len(sides) == 2 else []
    numbers = [*aspect[:1], *having(Role.GPUS, among=list(settings)), *having(Role.BATCH, Role.NUMBER)]
    logs, largest = np.log(size), int(np.argmax(flops))
    speed = Speed(
        kind=kind,
        sizes=[float(logs.min()), float(logs.mean()), float(logs.max())],
        ranges={name: [0.0, 0.0] for name in numbers},
        levels={name: sorted(set(map(str, settings[name]))) for name in having(Role.PRECISION, Role.CATEGORY)},
        seq_len=next(iter(having(Role.SEQ_LEN, among=list(settings))), None),
        aspect=aspect,
        usual={name: np.asarray(values)[largest].item() for name, values in settings.items()},
        precision=next(iter(having(Role.PRECISION, among=list(settings))), None),
        params=[],
        covariance=[],
        noise=_NOISE,
    )
    own = speed._logs(settings)
    speed = replace(speed, ranges={name: [float(own[name].min()), float(own[name].max())] for name in numbers})
    times = np.log(hours / flops)
    priors = [(float(np.median(times)), 5.0), _WASTE, _WASTE_POWER, _ATTENTION]
    priors += [_SLOPES[role_of[name] or Role.NUMBER] for name in numbers]
    priors += [_OF_A_LEVEL] * sum(map(len, speed.levels.values()))
    return _solved(speed, size, times, settings, *np.array(priors).T)


def _solved(speed: Speed, size: Array, times: Array, settings: Settings, means: Array, deviations: Array) -> Speed:
    """Take Gauss-Newton steps, and estimate the noise again after each."""
    params, noise = means, _NOISE
    for _ in range(40):
        misses, slopes = times - speed._log_time(params, size, settings), speed._slopes(params, size, settings)
        weights = np.minimum(1, _FAR_OUT * noise / np.maximum(np.abs(misses), 1e-9)) / noise**2
        information = (slopes * weights) @ slopes.T
        covariance = np.linalg.inv(information + np.diag(deviations**-2))
        step = covariance @ (slopes @ (weights * misses) - (params - means) / deviations**2)
        params = params + step / max(1.0, np.abs(step).max())
        spare = len(times) - np.trace(covariance @ information)
        squares = (weights * noise**2 * misses**2).sum()
        before, noise = (
            noise,
            np.sqrt((squares + _RUNS_THAT_IT_IS_WORTH * _NOISE**2) / (spare + _RUNS_THAT_IT_IS_WORTH)),
        )
        if np.abs(step).max() < 1e-4 and abs(noise - before) < 1e-4:
            break
    return replace(speed, params=params.tolist(), covariance=covariance.tolist(), noise=float(noise))
