"""The time that a law's runs take, at the speeds that were measured."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws.estimate import Array, Rows
from sweep_tool.laws.speed import CPU, GPUS, Speed
from sweep_tool.laws.table.groups import label
from sweep_tool.laws.table.numbers import parse_one
from sweep_tool.laws.table.variables import key_of

GPU_KIND = "gpu_kind"
NO_TIMES = (
    "the runs have no gpu_hours from which to measure a GPU's speed; give the budget in FLOPs, or give the FLOPs that "
    "one GPU really does in a second, as in --gpu-flops 4e14"
)
Setup = Mapping[str, Any]  # what a question says that bears only on speed, such as `gpus` or `gpu_kind`


@dataclass(frozen=True)
class Timing:
    speeds: list[Speed]  # for each kind of GPU. The first is the default.
    price: float | None = None  # of a GPU-hour

    @property
    def has_gpus(self) -> bool:
        return any(each.kind != CPU for each in self.speeds)

    @property
    def names(self) -> set[str]:
        return {GPU_KIND, GPUS, *(name for each in self.speeds for name in each.usual)} if self.speeds else set()

    def speed(self, setup: Setup) -> Speed:
        kinds = [each.kind for each in self.speeds]
        if GPU_KIND not in setup:
            return next((each for each in self.speeds if each.kind != CPU), self.speeds[0])
        wanted = str(setup[GPU_KIND])
        found = [each for each in self.speeds if each.kind == wanted]
        found = found or [each for each in self.speeds if wanted.lower() in each.kind.lower()]
        if len(found) != 1:
            raise SweepError(f"{GPU_KIND}: '{wanted}' is not one of the kinds that were timed{suggest(wanted, kinds)}")
        return found[0]

    def _settings(self, speed: Speed, run: Rows, setup: Setup) -> dict[str, Any]:
        given = {
            name: label(value) if isinstance(speed.usual[name], str) else parse_one(value, name)
            for name, value in setup.items()
            if name in speed.usual
        }
        return given | {name: np.asarray(run[key_of(name)]) for name in speed.usual if key_of(name) in run}

    def hours_per_flop(self, run: Rows, setup: Setup) -> Array:
        speed = self.speed(setup)
        return speed.hours(run["N"], 1.0, self._settings(speed, run, setup))

    def doubt_of_ratio(self, one: Rows, other: Rows, setup: Setup) -> float:
        """Return the variance of the log of the ratio of two runs' speeds."""
        speed = self.speed(setup)
        first, second = (speed.slopes(run["N"], self._settings(speed, run, setup)) for run in (one, other))
        return float((first - second) @ np.array(speed.covariance) @ (first - second))

    def columns(self, runs: Rows, flops: Array, setup: Setup) -> dict[str, Array]:
        """Return the GPU-hours of some runs, the hours on the clock and the money, as far as they are known."""
        speed = self.speed(setup)
        settings = self._settings(speed, runs, setup)
        bounded = np.array(speed.with_bounds(runs["N"], flops, settings))
        amounts = {"hours": bounded} if speed.kind == CPU else {"gpu_hours": bounded}
        if speed.kind != CPU and GPUS in setup:
            amounts["hours"] = bounded / parse_one(setup[GPUS], GPUS)
        if speed.kind != CPU and self.price:
            amounts["money"] = bounded * self.price
        found = {
            name + end: row
            for name, rows in amounts.items()
            for end, row in zip(("", "_low", "_high"), rows, strict=True)
        }
        return found | ({GPU_KIND: np.full(bounded.shape[1], speed.kind)} if speed.kind not in ("", CPU) else {})
