"""Sweeps that choose a whole recipe, played in memory against made-up worlds and published tables."""

import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
from memory import Memory, drive
from scipy.optimize import differential_evolution
from tasks import VARIABLES, pool_and_targets, r_squared

from sweep_tool.choose.registry import make_plan

BUDGET = 1e21
HYPERPARAMETERS = ["lr", "batch_size", "weight_decay"]
SWEEP = {
    "trainer": {"command": ["train"]},
    "grid": {
        "n_params": ["30M", "60M", "120M", "250M", "500M", "1B"],
        "tokens": ["1B", "3B", "10B", "30B"],
        "lr": {"start": 2.5e-4, "factor": 2, "n": 7},
        "batch_size": [32, 64, 128, 256, 512, 1024],
        "weight_decay": [0.01, 0.03, 0.1, 0.3],
    },
    "fit": {"variables": HYPERPARAMETERS},
    "target": {"at": {"flops": 10 * BUDGET}, "parallel": 4},
    "budget": {"flops": BUDGET},
    "metric": "loss",
}


def play(folder, sweep, loss_of, **options):
    """Return the runs that were trained, and the forecasts that the sweep ends with."""
    file = Path(folder, "recipe.yaml")
    file.write_text(json.dumps(sweep))
    history = Memory(loss_of)
    _, last = drive(make_plan(file), history, **options)
    runs = pd.DataFrame(each.params | {"loss": history.losses[each.run.id]} for each in last.members)
    return runs, last.prediction.forecasts()


def with_noise(world, seed, noise=0.002):
    return lambda run: world(run) * np.exp(random.Random(repr((seed, sorted(run.items())))).gauss(0, noise))


def true_best(world, flops, size=None):
    """Return the best run of a world for some FLOPs, with its loss."""

    def run_at(logs):
        n_params = size or np.exp(logs[0])
        return {
            "n_params": n_params,
            "tokens": flops / 6 / n_params,
            **dict(zip(HYPERPARAMETERS, np.exp(logs[1:]), strict=True)),
        }

    bounds = np.log([(3e8, 1e11), (1e-5, 3e-2), (16, 1e4), (1e-3, 1)])
    found = differential_evolution(
        lambda logs: np.nan_to_num(world(run_at(logs)), nan=99), bounds, seed=0, tol=1e-5, polish=False
    )
    return run_at(found.x) | {"loss": found.fun}


def baselines(runs, big):
    """Choose the big run's hyperparameters in two usual ways, from the best run of each size and length."""
    ranked = runs.dropna(subset="loss").sort_values("loss")
    scales = ranked.groupby(["n_params", "tokens"])
    best = ranked[scales.loss.transform("size") > 1].drop_duplicates(["n_params", "tokens"])
    design = np.log(best[["n_params", "tokens"]].astype(float)).assign(constant=1)
    slopes = np.linalg.lstsq(design, np.log(best[HYPERPARAMETERS].astype(float)))[0]
    by_law = np.exp([np.log(big["n_params"]), np.log(big["tokens"]), 1] @ slopes)
    largest = best.loc[(best.n_params * 1.0 * best.tokens).idxmax(), HYPERPARAMETERS]
    return {"keep_the_largest": dict(largest), "power_law": dict(zip(HYPERPARAMETERS, by_law, strict=True))}


def world_scores(folder, world, seed):
    runs, (forecast,) = play(folder, SWEEP, with_noise(world, seed))
    recipe, best = forecast.recipe, true_best(world, 10 * BUDGET)
    rate = true_best(world, 10 * BUDGET, size=recipe["n_params"])["lr"]
    return {
        "runs": len(runs),
        "diverged": runs.loss.isna().sum(),
        "above_best": world(recipe) / best["loss"] - 1,
        **{name: world(recipe | each) / best["loss"] - 1 for name, each in baselines(runs, recipe).items()},
        "stated_regret": recipe["regret"],
        "rate_range": recipe["lr_high"] / recipe["lr_low"],
        "rate_inside": recipe["lr_low"] <= rate <= recipe["lr_high"],
        "is_limited": "risk" in recipe["limited_by"],
        "error": abs(forecast.predicted / world(recipe) - 1),
        "inside": forecast.low <= world(recipe) <= forecast.high,
    }


def _as_points(runs):
    return runs.drop(columns="loss").rename(columns={"N": "n_params", "D": "tokens"}).to_dict("records")


def replay(folder, pool, at, variables, share, *, cost=None):
    """Let a sweep spend a share of a table's compute. Runs of the table that are alike are the seeds of one point."""
    seeds = pool.groupby(list(pool.columns.drop("loss"))).cumcount()
    points = _as_points(pool.assign(seed=seeds))
    losses = {tuple(point.values()): loss for point, loss in zip(points, pool.loss, strict=True)}
    flops = pool.eval(cost or "6.0 * N * D").sum()
    sweep = {
        "trainer": {"command": ["train"]},
        "cases": points,
        "fit": {"variables": variables, "cost": cost},
        "target": {"at": at},
        "budget": {"flops": share * flops},
        "metric": "loss",
    }
    return play(folder, sweep, lambda run: losses[tuple(run[name] for name in points[0])])


def task_r_squared(folder, tables, task, share):
    pool, targets = pool_and_targets(tables, task)
    cost = "1.0 * N * experts" if task == "experts" else None
    runs, forecasts = replay(folder, pool, _as_points(targets), VARIABLES[task], share, cost=cost)
    return {"runs": len(runs), "r_squared": r_squared(pd.Series(each.predicted for each in forecasts), targets.loss)}


def step_law_scores(folder, tables, share=0.03):
    """Choose the rate and batch of Step Law's largest cell from the others. Score the run nearest that choice."""
    runs = pd.read_csv(tables / "steplaw.csv")[["N", "D", "lr", "batch_tokens", "loss"]]
    is_largest = (1.0 * runs.N * runs.D).max() == 1.0 * runs.N * runs.D
    cell = runs[is_largest]
    at = {"n_params": int(cell.N.iloc[0]), "tokens": int(cell.D.iloc[0])}
    trained, (forecast,) = replay(folder, runs[~is_largest], at, ["lr", "batch_tokens"], share)
    distances = np.hypot(*(np.log(cell[name] / forecast.recipe[name]) for name in ("lr", "batch_tokens")))
    return {"runs": len(trained), "above_best": cell.loss[distances.idxmin()] / cell.loss.min() - 1}
