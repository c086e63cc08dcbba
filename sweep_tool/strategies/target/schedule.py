"""Which results the next pick may rest on, so that the picks do not depend on which run happens to end first.

The picks are laid out on a clock of their own, on which each takes a time that follows from its cost. The next pick is
made when a place is free on that clock. It waits for the picks that have ended there, and ignores the results of the
others even if they are in. Where that clock is like the real one, few places stand idle.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple


class Span(NamedTuple):
    start: float
    end: float


class Moment(NamedTuple):
    time: float
    unseen: frozenset[int]  # the picks that have not ended by then


def duration(flops: float, *, is_tuned: bool) -> float:
    """Dear runs take longer, but less than in proportion: they use more GPUs, and start-up counts for less.

    Tuned points learn from each other while they run. So they all take one unit, which makes them go in rounds.
    """
    return 1.0 if is_tuned else flops**0.5


def moments(picks: Mapping[int, Span], parallel: int) -> Iterator[Moment]:
    """Yield each time at which the next pick could be made, earliest first. At the last, every pick has ended."""
    now = max((span.start for span in picks.values()), default=0.0)
    for time in sorted({now, *(span.end for span in picks.values() if span.end > now)}):
        unseen = frozenset(number for number, span in picks.items() if span.end > time)
        if len(unseen) < parallel:
            yield Moment(time, unseen)
