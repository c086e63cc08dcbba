"""The mean over seeds. Strategies, `sweep results --mean` and the laws all take it from here, so that they agree.

This file needs neither NumPy nor pandas, because workers use it.
"""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class SeedMean:
    mean: float  # of the seeds that did not diverge; NaN if there are none
    deviation: float  # their sample standard deviation; NaN if there are fewer than two
    seeds: int  # how many did not diverge
    diverged: int
    mean_or_divergence: float  # the mean if no seed diverged, and otherwise NaN or infinity

    @property
    def is_stable(self) -> bool:
        """Whether no seed diverged. A setting that is not stable loses to any that is: its mean is of lucky seeds."""
        return self.diverged == 0


def mean_over_seeds(values: Iterable[float]) -> SeedMean:
    """Average one setting's results. A seed that diverged is given as NaN or infinity."""
    everything = list(values)
    finite = [value for value in everything if math.isfinite(value)]
    mean = statistics.fmean(finite) if finite else math.nan
    deviation = math.nan
    if len(finite) > 1:
        deviation = math.sqrt(math.fsum((value - mean) ** 2 for value in finite) / (len(finite) - 1))
    diverged = len(everything) - len(finite)
    return SeedMean(mean, deviation, len(finite), diverged, mean_or_divergence=sum(everything) if diverged else mean)
