"""Runs that follow a known law."""

import itertools

import numpy as np
import pandas as pd

TRUE = {"E": 1.7, "A": 400.0, "B": 1800.0, "alpha": 0.34, "beta": 0.36}
EFF = {2: 0.2, 4: 0.7, 16: 1.0}  # the efficiency of a parameter, by its bits

# The same law as a user would write it.
FORMULA = "E + A / N**alpha + B / D**beta"
FORMULA_RANGES = {"E": [0, 5], "A": [1, 1e5], "B": [1, 1e5], "alpha": [0, 1], "beta": [0, 1]}


def true_loss(size, tokens, bits=16):
    return TRUE["E"] + TRUE["A"] / (size * EFF[bits]) ** TRUE["alpha"] + TRUE["B"] / tokens ** TRUE["beta"]


def runs(noise=0.0, bits=(16,)):
    """Make a grid of five sizes by five token budgets at each precision."""
    grid = itertools.product([1.3e7, 4e7, 1.3e8, 4e8, 1.3e9], [1e9, 3e9, 1e10, 3e10, 1e11])
    return _table(grid, noise=noise, bits=bits)


def isoflop_runs(noise=0.0, bits=(16,)):
    """Make eleven sizes at each of five compute budgets. The best size for the last budget is beyond them all."""
    grid = itertools.product([1e17, 1e18, 1e19, 1e20, 1e24], np.geomspace(4e6, 4e9, 11))
    return _table([(size, flops / 6 / size) for flops, size in grid], noise=noise, bits=bits)


def with_rates(frame):
    """Repeat each run at many learning rates, of which the best is 20 / sqrt(N)."""
    frame = frame.merge(pd.DataFrame({"lr": 2.0 ** np.arange(-13, -4, 0.5)}), how="cross")
    return frame.assign(loss=frame.loss * (1 + 0.02 * np.log(frame.lr / (20 * frame.N**-0.5)) ** 2))


def _table(points, *, noise, bits):
    """`noise` is the deviation of the log of the loss. The column `bits` is left out unless it varies."""
    rows = [(size, tokens, width, true_loss(size, tokens, width)) for size, tokens in points for width in bits]
    frame = pd.DataFrame(rows, columns=["N", "D", "bits", "loss"])
    frame["loss"] *= np.exp(noise * np.random.default_rng(1).standard_normal(len(frame)))
    return frame if len(bits) > 1 else frame.drop(columns="bits")
