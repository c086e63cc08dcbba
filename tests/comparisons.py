"""Simulated comparisons of two recipes, of which one has a constant gain of 1.3."""

import itertools

import numpy as np
import pandas as pd
from synthetic import true_loss

from sweep_tool.laws.answers.comparison import compare
from sweep_tool.laws.estimating import prepare
from sweep_tool.laws.model.general import GeneralLaw
from sweep_tool.laws.options import Options
from sweep_tool.laws.specifying import specify


def _bent(size, tokens):
    """A surface that the law cannot fit exactly."""
    return true_loss(size, tokens) * (1 + 0.004 * np.sin(np.log(size)) * np.cos(np.log(tokens)))


# For each world: the reference's loss, and the factors by which the other recipe's N and D count for more.
CONSTANT_GAINS = {
    "in tokens": (true_loss, 1, 1.3),
    "in parameters": (true_loss, 1.3, 1),
    "in both": (true_loss, 1.3**0.5, 1.3**0.5),
    "in tokens, on a bent surface": (_bent, 1, 1.3),
}


def comparison_alone(table):
    """Compare without also fitting the law, which takes longer."""
    return compare(*prepare(GeneralLaw, table, specify(table, Options(compare="optimizer"))))


def _with_losses(points, world, noise, seed):
    surface, on_size, on_tokens = CONSTANT_GAINS[world]
    is_new = points.optimizer == "new"
    loss = surface(points.N * np.where(is_new, on_size, 1), points.D * np.where(is_new, on_tokens, 1))
    return points.assign(loss=loss * np.exp(noise * np.random.default_rng(seed).standard_normal(len(points))))


def false_alarms(world, *, noise, trials):
    """Return the share of verdicts which say that the gain grows or shrinks."""
    cells = itertools.product(["base", "new"], [3e7, 1e8, 3e8, 1e9], [1e9, 3e9, 1e10, 3e10])
    points = pd.DataFrame(cells, columns=["optimizer", "N", "D"])
    verdicts = (comparison_alone(_with_losses(points, world, noise, seed))["trends"]["new"] for seed in range(trials))
    return np.mean([", so the gain" in verdict for verdict in verdicts])


def scattered(count):
    """Make runs that each have a size and a length of their own."""
    sizes, tokens = 10 ** np.random.default_rng(0).uniform([7, 9], [9.5, 11], (count, 2)).T
    points = pd.DataFrame({"optimizer": np.resize(["base", "new"], count), "N": sizes, "D": tokens})
    return _with_losses(points, "in tokens", noise=0.001, seed=0)
