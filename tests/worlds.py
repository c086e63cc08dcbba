"""Made-up runs with variables, from laws whose best settings are known. None is of the fitted law's own form."""

import itertools

import numpy as np
import pandas as pd

SIZES, TOKENS = [3e7, 1e8, 3e8, 1e9], [1e9, 3e9, 1e10, 3e10]
EFFICIENCY = {2: 0.15, 4: 0.7, 8: 0.97, 16: 1.0}
BEST_MIXTURE = {"w_web": 0.6, "w_code": 0.3, "w_books": 0.1}


def best_rate(size, tokens):
    return 2e-3 * (size / 1e8) ** -0.5 * (tokens / 1e10) ** 0.15


def best_batch(tokens):
    return 256 * (tokens / 1e10) ** 0.5


def true_loss(N, D, lr=None, batch_size=None, bits=16, experts=1, unique_tokens=np.inf, optimizer="adamw", **others):
    size = N * EFFICIENCY[bits] * experts**0.4
    repeats = max(0, D / unique_tokens - 1)
    tokens = min(D, unique_tokens) * (1 + 8 * -np.expm1(-repeats / 8)) * (1.5 if optimizer == "muon" else 1)
    loss = 1.5 + (3e3 / size**0.45 + 2e4 / tokens**0.45) ** 0.55
    if lr:
        off = np.log(lr / best_rate(N, D))
        loss += 0.06 * (np.expm1(off / 2) - off / 2) * 4
    if batch_size:
        loss += 0.03 * (np.cosh(np.log(batch_size / best_batch(D))) - 1)
    if "width" in others:
        loss *= 1 + 0.008 * np.log(others.pop("width") / others.pop("depth") / 80) ** 2
    if shares := others:  # the cross-entropy from the best mixture, which is lowest there
        loss -= 0.1 * sum(best * np.log((shares[name] + 0.01) / (best + 0.01)) for name, best in BEST_MIXTURE.items())
    return loss


def with_losses(points, *, noise=0.001, seed=0):
    losses = np.array([true_loss(**point) for point in points.to_dict("records")])
    return points.assign(loss=losses * np.exp(noise * np.random.default_rng(seed).standard_normal(len(points))))


def grid(*, count=None, noise=0.001, seed=0, **axes):
    """Make runs at every combination of sizes, tokens and these values, or at `count` of them."""
    axes = {"N": SIZES, "D": TOKENS, **axes}
    points = pd.DataFrame(itertools.product(*axes.values()), columns=list(axes))
    if count:
        points = points.sample(count, random_state=seed, ignore_index=True)
    return with_losses(points, noise=noise, seed=seed)


def shapes():
    sides = itertools.product([384, 640, 1024, 1536], [6, 12, 24], TOKENS)
    points = pd.DataFrame(sides, columns=["width", "depth", "D"])
    return with_losses(points.assign(N=12.0 * points.depth * points.width**2))


def mixtures(count=40, *, seed=0):
    """Make runs of one size and length at random mixtures, some of which lack a source."""
    shares = np.random.default_rng(seed).dirichlet([1, 1, 1], count)
    shares[::7, 2] = 0
    points = pd.DataFrame(shares / shares.sum(axis=1, keepdims=True), columns=list(BEST_MIXTURE))
    return with_losses(points.assign(N=1e8, D=3e9), seed=seed)


def mixtures_at_each_size():
    sizes = itertools.product(SIZES, TOKENS)
    tables = [mixtures(12, seed=seed).assign(N=size, D=tokens) for seed, (size, tokens) in enumerate(sizes)]
    return with_losses(pd.concat(tables, ignore_index=True).drop(columns="loss"))


def _in_bowls(run, *, rate, batch, decay):
    """Return the loss of a run whose rate, batch and decay each have the given distance from their best."""
    return true_loss(run["n_params"], run["tokens"]) * np.exp(rate + batch + decay)


def own_form(run):
    """A world in which each hyperparameter has a parabola, whose bottom is a power law."""
    size, tokens = run["n_params"] / 1e8, run["tokens"] / 1e10
    return _in_bowls(
        run,
        rate=0.008 * np.log(run["lr"] / (2e-3 * size**-0.55 * tokens**0.2)) ** 2,
        batch=0.005 * np.log(run["batch_size"] / (256 * tokens**0.55)) ** 2,
        decay=0.002 * np.log(run["weight_decay"] / (0.1 * size**0.2 * tokens**-0.3)) ** 2,
    )


def critical_batch(run):
    """A world of another form. A large batch wastes tokens, the rate follows the batch, and too high a rate diverges.

    Weight decay acts only through the share of the run over which it forgets.
    """
    size, tokens, batch = run["n_params"], run["tokens"], run["batch_size"]
    critical = 700 * (tokens / 1e10) ** 0.47
    off = np.log(run["lr"] / (5e-3 * (size / 1e8) ** -0.3 * np.sqrt(batch / (batch + critical))))
    if off > 1.6:
        return np.nan
    memory = 2048 * batch / (run["lr"] * run["weight_decay"] * tokens)
    forgetting = np.log(memory / (0.2 * (tokens / size / 20) ** -0.5))
    loss = true_loss(size, tokens / (1 + batch / critical) / (1 + 24 / batch))
    return loss + 0.05 * (np.expm1(off) - off) + 0.012 * (np.hypot(1, forgetting) - 1)


def kinked(run):
    """A world whose bowls are V-shaped and lopsided, and whose best rate levels off with size."""
    size, tokens = run["n_params"] / 1e8, run["tokens"] / 1e10
    off = np.log(run["lr"] / (1e-3 * (0.2 + size**-0.6) * tokens**-0.1))
    return _in_bowls(
        run,
        rate=0.014 * (np.hypot(0.5, off) - 0.5) * (2 if off > 0 else 0.8),
        batch=0.01 * (np.hypot(0.7, np.log(run["batch_size"] / (180 * tokens**0.35 * size**0.1))) - 0.7),
        decay=0.003 * (np.hypot(1, np.log(run["weight_decay"] / 0.05)) - 1),
    )


WORLDS = {"of the law's own form": own_form, "with a critical batch": critical_batch, "with kinked bowls": kinked}


def falling_edge(run):
    """A world under muP. The best rate is flat, while the rate at which runs diverge falls with size, and passes it."""
    size, tokens, batch = run["n_params"] / 1e8, run["tokens"] / 1e10, run["batch_size"]
    if run["lr"] > 1.3e-2 * size**-0.5:
        return np.nan
    return _in_bowls(
        run,
        rate=0.008 * np.log(run["lr"] / 4e-3) ** 2,
        batch=0.005 * np.log(batch / (256 * tokens**0.5)) ** 2,
        decay=0.002 * np.log(run["weight_decay"] / 0.1) ** 2,
    )


def blowing_up(run):
    """A world in which runs past the edge end with a high loss. The edge bends, and longer runs meet it sooner."""
    size, tokens = run["n_params"] / 1e8, run["tokens"] / 1e10
    past_the_edge = np.log(run["lr"] / (1.2e-2 * (0.1 + size**-0.55) * tokens**-0.08))
    off = np.log(run["lr"] / 3e-3)
    healthy = _in_bowls(
        run,
        rate=0.016 * (np.hypot(1, off) - 1),
        batch=0.006 * (np.cosh(np.log(run["batch_size"] / (200 * tokens**0.4))) - 1),
        decay=0.003 * (np.hypot(1, np.log(run["weight_decay"] / 0.05)) - 1),
    )
    return healthy * (1.5 + past_the_edge if past_the_edge > 0 else 1)


EDGE_WORLDS = {"with a falling edge": falling_edge, "whose runs blow up": blowing_up}
