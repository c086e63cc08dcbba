"""How well times are predicted: on published speeds, and in a made-up world whose speed depends on width and bits."""

import itertools

import numpy as np
import pandas as pd
from worlds import true_loss

import sweep_tool


def mpt_scores(tables):
    """Fit each GPU's models under 3.5B parameters, and predict the others. The losses and the tokens are made up."""
    runs = pd.read_csv(tables / "throughput_mpt.csv")
    runs["D"] = np.random.default_rng(0).choice([1e9, 1e10, 1e11], len(runs))
    runs["loss"] = list(map(true_loss, runs.N, runs.D))
    runs["gpu_hours"] = runs.D / runs.pop("tokens_per_gpu_second") / 3600
    law = sweep_tool.fit(runs[runs.N < 3.5e9].drop(columns="checkpointing"), draws=10)
    large = runs[runs.N > 3.5e9].reset_index(drop=True)
    settings = large[["seq_len", "gpus", "precision", "batch_tokens"]].assign(gpu_kind=large.gpu)
    found = law.predict(large.N, large.D, **settings)
    speeds = large.gpu_hours / found.gpu_hours - 1
    is_inside = large.gpu_hours.between(found.gpu_hours_low, found.gpu_hours_high)
    scores = {
        "error": speeds.abs(),
        "bias": speeds,
        "coverage": is_inside,
        "range": found.gpu_hours_high / found.gpu_hours_low,
    }
    return pd.DataFrame(scores).groupby(large.gpu).mean()


def true_hours(width, depth, tokens, bits):
    """Narrow models use a GPU badly, each layer has a fixed cost, and 8 bits are faster in the products alone."""
    products = 72 * depth * width**2 / (6e14 * width / (width + 900) * {16: 1, 8: 1.7}[bits])
    return tokens * (products + depth * 4e-9) / 3600


def loss_in_the_world(width, depth, tokens, bits):
    return true_loss(12 * depth * width**2, tokens, bits=bits, width=width, depth=depth)


def timed_runs(seed=0):
    points = itertools.product([384, 640, 1024, 1536], [6, 12, 24], [1e9, 4e9, 16e9], [8, 16])
    runs = pd.DataFrame(points, columns=["width", "depth", "D", "bits"]).sample(48, random_state=seed)
    rows, noise = list(runs.itertuples(index=False)), np.random.default_rng(seed).standard_normal((2, len(runs)))
    return runs.assign(
        N=12.0 * runs.depth * runs.width**2,
        loss=[loss_in_the_world(*row) for row in rows] * np.exp(0.002 * noise[0]),
        gpu_hours=[true_hours(*row) for row in rows] * np.exp(0.05 * noise[1]),
    )


def world_scores(seed, hours=70_000):
    law = sweep_tool.fit(timed_runs(seed), variables="width,depth,bits", draws=30)
    recipe = law.allocate(gpu_hours=hours).iloc[0]
    run = recipe.width, recipe.depth, recipe.tokens, recipe.bits
    shapes = itertools.product(range(1024, 16384, 128), range(12, 200, 6), (8, 16))
    best = min(loss_in_the_world(w, d, hours / true_hours(w, d, 1, bits), bits) for w, d, bits in shapes)
    in_the_hours = loss_in_the_world(recipe.width, recipe.depth, recipe.tokens * hours / true_hours(*run), recipe.bits)
    return {
        "bits": recipe.bits,
        "above_best": loss_in_the_world(*run) / best - 1,
        "above_best_in_the_hours": in_the_hours / best - 1,
        "hours": true_hours(*run) / hours,
        "inside": recipe.gpu_hours_low <= true_hours(*run) <= recipe.gpu_hours_high,
    }
