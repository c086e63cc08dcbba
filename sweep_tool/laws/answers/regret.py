"""How far a recipe's loss may lie above the best that its question allows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from sweep_tool.laws.answers.choices import scatter_of_best, some_draws
from sweep_tool.laws.answers.recipes import Option, drawn_runs
from sweep_tool.laws.model.kinds.hyperparameter import Hyperparameter
from sweep_tool.laws.uncertainty.intervals import Intervals, in_size

_CONFIDENCE = 0.95
_MAX_OPTIONS = 5  # of precisions and categories. Later ones are seldom the best under any draw.
_MISFIT = 0.001  # in log loss, for each decade that the recipe lies beyond the runs, since no law has the exact form


def regret_of(options: Sequence[Option], intervals: Intervals) -> float:
    """Take each draw of the law and of its edge for the truth, and compare the recipe with the best run there."""
    best, law, random = options[0], intervals.law, np.random.default_rng(0)
    draws = some_draws(best, intervals.estimate.draws)
    count = len(next(iter(draws.values())))
    edges = random.standard_normal((count, 1))
    rivals = (Option(replace(each.space, caution=edges), each.run) for each in options[:_MAX_OPTIONS])
    lowest = pd.concat([drawn_runs(each, draws).loss for each in rivals], axis=1).min(axis=1).reindex(range(count))
    run = {key: np.array([[value]]) for key, value in best.run.items()}
    for each in law.other_inputs:
        if isinstance(each, Hyperparameter) and each.key not in best.space.given:
            # Moving the best value has the same effect as moving the recipe's the other way.
            moves = scatter_of_best(best) * random.standard_normal((count, 1))
            run[each.key] = each.scale.inverse(each.coordinates(run)[0] + moves)
    excess = (np.log(law.loss(draws, run)[:, 0] / lowest)).quantile(_CONFIDENCE)
    has_choice = len(options) > 1 or best.space.dimensions
    beyond = in_size(law, pd.DataFrame([best.run]), best.space.tried).item() if has_choice else 0
    return float(np.expm1(max(0.0, excess) + _MISFIT * beyond))
