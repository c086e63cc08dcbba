"""Runs that follow a known law."""

import itertools

import numpy as np
import pandas as pd

TRUE = {"E": 1.7, "A": 400.0, "B": 1800.0, "alpha": 0.34, "beta": 0.36}
EFF = {2: 0.2, 4: 0.7, 16: 1.0}


def true_loss(size, tokens, bits=16):
    return TRUE["E"] + TRUE["A"] / (size * EFF[bits]) ** TRUE["alpha"] + TRUE["B"] / tokens ** TRUE["beta"]


def runs(noise=0.0, bits=(16,)):
    grid = itertools.product([1.3e7, 4e7, 1.3e8, 4e8, 1.3e9], [1e9, 3e9, 1e10, 3e10, 1e11], bits)
    frame = pd.DataFrame([(*point, true_loss(*point)) for point in grid], columns=["N", "D", "bits", "loss"])
    frame["loss"] *= np.exp(noise * np.random.default_rng(1).standard_normal(len(frame)))
    return frame if len(bits) > 1 else frame.drop(columns="bits")
