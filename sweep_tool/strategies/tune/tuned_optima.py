"""What the walks of one request can learn from each other."""

from collections import defaultdict

from sweep_tool.strategies.tune.guessing import TunedOptimum, predict_best
from sweep_tool.strategies.tune.search_space import SearchSpace
from sweep_tool.strategies.tune.walk import Walk

_MUCH_DEARER = 3  # times a point's cost


class TunedOptima:
    def __init__(self, spaces: list[SearchSpace], cheaper: float) -> None:
        """A point waits for those that cost at most the share `cheaper` of it."""
        self._spaces, self._cheaper = spaces, cheaper
        self._examples: dict[int, list[tuple[float, TunedOptimum]]] = defaultdict(
            list
        )  # for each axis, with their costs
        self._dearest_unsure: dict[tuple[TunedOptimum, ...], float] = {}

    def learn(self, space: SearchSpace, found: Walk) -> None:
        for winner in found.winners:
            *outer, index = winner.position
            example = TunedOptimum(space.features(tuple(outer)), index, winner.offset)
            self._examples[len(outer)].append((space.cost, example))

    def examples(self, level: int, cost: float) -> list[TunedOptimum]:
        """Return the winners on one axis that a point of this cost should learn from.

        Points of about its own cost are tuned beside it. They count only if there are no others, or else its start
        would depend on which run happened to end first.
        """
        known = self._examples[level]
        apart = [example for other, example in known if min(other, cost) <= self._cheaper * max(other, cost)]
        return apart or [example for _, example in known]

    def are_lacking(self, examples: list[TunedOptimum], cost: float, log_step: float | None) -> bool:
        """Say whether some much dearer point cannot be predicted yet. It is then cheaper to learn from this one."""
        if (key := tuple(examples)) not in self._dearest_unsure:
            guesses = predict_best(examples, [space.features(()) for space in self._spaces], log_step)
            unsure = (space.cost for space, guess in zip(self._spaces, guesses, strict=True) if not guess.is_sure)
            self._dearest_unsure[key] = max(unsure, default=0.0)
        return self._dearest_unsure[key] > _MUCH_DEARER * cost
