"""Replaying published loss curves through the forecaster, for the tests and the benchmark."""

import random
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from sweep_tool.choose.search.sampling import Trial, should_prune
from sweep_tool.roles.guessing import resolve
from sweep_tool.spec.schema.sections import Search
from sweep_tool.store.records import State
from sweep_tool.watch.forecaster import Forecaster, NoForecast, Subject
from sweep_tool.watch.stopping import why_behind


@dataclass(eq=False)
class Run:
    params: dict
    length: float
    steps: np.ndarray
    losses: np.ndarray

    @property
    def cost(self):
        return self.params.get("n_params", 1.0) * self.length

    def until(self, share, jump_at=1.0, drift=0.0):
        """Return the run as it looked at a share of its length.

        After `jump_at`, its loss is 2% higher. It drifts up evenly, and ends higher by `drift`.
        """
        losses = self.losses * np.where(self.steps > jump_at * self.length, 1.02, 1)
        losses = losses * (1 + drift * self.steps / self.length)
        curve = [each for each in zip(self.steps, losses, strict=True) if each[0] <= share * self.length]

        def read(names):
            return {name: curve if name == "loss" else [] for name in names}

        final = self.losses[-1] if share == 1 else None
        roles = resolve({name: [value] for name, value in self.params.items()}, {})
        return Subject(id=str(id(self)), params=self.params, roles=roles, steps=self.length, read=read, final=final)


def sets_of_curves(tables):
    olmo, rates, schedules = (
        pd.read_csv(tables / f"curves_{name}.csv") for name in ("olmo_ladder", "haegele_lr_sweep", "multipower")
    )
    found = {"OLMo's ladder": [], "Hägele's rates": [], "Luo's schedules": []}
    for (size, tokens), rows in olmo.groupby(["N", "total_D"]):
        params = {"n_params": float(size), "tokens": float(tokens)}
        found["OLMo's ladder"].append(Run(params, float(tokens), rows.D.to_numpy(), rows.loss.to_numpy()))
    for (_, schedule, cooldown, rate, length), rows in rates.fillna(0).groupby(
        ["run", "schedule", "cooldown", "peak_lr", "total_steps"]
    ):
        if rows.step.min() <= 200 and rows.loss.iloc[-1] < 5:  # it is whole, and did not blow up
            params = {"schedule": schedule, "cooldown": float(cooldown), "lr": float(rate)}
            found["Hägele's rates"].append(Run(params, float(length), rows.step.to_numpy(), rows.loss.to_numpy()))
    for (size, schedule), rows in schedules.groupby(["N", "schedule"]):
        params = {"n_params": float(size), "schedule": schedule}
        found["Luo's schedules"].append(Run(params, float(rows.step.max()), rows.step.to_numpy(), rows.loss.to_numpy()))
    return found


def small_networks():
    """Curves that are unlike a language model's: MLPs of several widths and rates learn to imitate another."""
    runs = []
    for width, length, rate in product((8, 16, 32, 64, 128), (400, 1200), (0.03, 0.1)):
        draw = np.random.default_rng(0).normal
        teacher, readout, held_out = draw(size=(12, 40)) / 2, draw(size=40) / 6, draw(size=(500, 12))
        first, second, losses = draw(size=(12, width)) / 12**0.5, np.zeros(width), []
        for step in range(1, length + 1):
            inputs, size = draw(size=(64, 12)), rate * (1 - step / length)
            hidden = np.maximum(inputs @ first, 0)
            error = (hidden @ second / width**0.5 - np.tanh(inputs @ teacher) @ readout) / 64
            first -= 3 * size * inputs.T @ (np.outer(error, second) * (hidden > 0))
            second -= 10 * size * hidden.T @ error / width**0.5
            if step % (length // 50) == 0:
                answers = np.maximum(held_out @ first, 0) @ second / width**0.5
                losses.append(np.mean((answers - np.tanh(held_out @ teacher) @ readout) ** 2))
        params = {"n_params": 13.0 * width, "tokens": 64.0 * length, "lr": rate}
        runs.append(Run(params, length, np.arange(1, 51) * length / 50, np.array(losses)))
    return runs


def _by_the_nearest(run, cheaper, share):
    """The yardstick: scale the curve of the finished run that is nearest in size, length and rate."""

    def place(each):
        return np.log([each.params.get("n_params", 1), each.length, each.params.get("lr", 1)])

    nearest = min(cheaper, key=lambda each: np.sum((place(each) - place(run)) ** 2))
    now = np.flatnonzero(run.steps <= share * run.length)[-1]
    then = np.interp(run.steps[now] / run.length, nearest.steps / nearest.length, nearest.losses)
    return run.losses[now] / then * nearest.losses[-1]


def _with_cheaper(runs):
    done = {run: run.until(1) for run in runs}
    for run in runs:
        cheaper = [done[each] for each in runs if each.cost < run.cost and done[each].schedule == done[run].schedule]
        if cheaper:
            yield run, cheaper


def _final(forecaster, subject, done):
    with suppress(NoForecast):
        return forecaster.forecast(subject, done).final
    return None


def forecasts(runs, share):
    forecaster, rows = Forecaster("loss", ["lr"]), []
    for run, cheaper in _with_cheaper(runs):
        if final := _final(forecaster, run.until(share), cheaper):
            observed = run.losses[-1]
            inside = final.low <= observed <= final.high
            scaled = _by_the_nearest(run, [each for each in runs if str(id(each)) in {c.id for c in cheaper}], share)
            errors = {"error": abs(final.value / observed - 1), "nearest": abs(scaled / observed - 1)}
            rows.append(errors | {"inside": inside, "examples": len(cheaper)})
    return pd.DataFrame(rows)


def alarms(runs):
    """Return the shares of healthy runs that are ever called off track, of jumps and of drifts that are noticed."""
    forecaster, false, jumps, drifts = Forecaster("loss", ["lr"]), [], [], []
    for run, cheaper in _with_cheaper(runs):
        looks = (_final(forecaster, run.until(share), cheaper) for share in np.arange(0.06, 1, 0.02))
        false.append(any(final and (final.jump or final.drift) for final in looks))
        after_jumps = (_final(forecaster, run.until(at + 0.05, at), cheaper) for at in (0.25, 0.5, 0.75))
        jumps += [bool(final.jump) for final in after_jumps if final]
        by_half_way = (_final(forecaster, run.until(at, drift=0.05), cheaper) for at in (0.3, 0.4, 0.5))
        drifts.append(any(final and (final.jump or final.drift) for final in by_half_way))
    return np.mean(false), np.mean(jumps), np.mean(drifts)


def sweep_of_rates(tables):
    """Hägele's points that have three rates or more. Each gains two made-up hopeless rates: 8% and 25% worse."""
    points = defaultdict(dict)
    for run in sets_of_curves(tables)["Hägele's rates"]:
        points[_point(run)][run.params["lr"]] = run
    runs = []
    for by_rate in (each for each in points.values() if len(each) >= 3):
        lowest, highest = by_rate[min(by_rate)], by_rate[max(by_rate)]
        hopeless = [(lowest, 0.1, 1.08), (highest, 10, 1.25)]
        runs += by_rate.values()
        runs += [
            Run(like.params | {"lr": like.params["lr"] * factor}, like.length, like.steps, like.losses * worse)
            for like, factor, worse in hopeless
        ]
    return runs


def _point(run):
    return run.params["schedule"], run.params["cooldown"], run.length


def _replay(runs, seed, stops):
    """Train one run at a time. Return the share of compute saved, the points that lost their best run, and all."""
    reached = {}
    for run in random.Random(seed).sample(runs, len(runs)):
        reached[run] = next((share for share in np.arange(0.02, 1, 0.04) if stops(run, share, reached)), 1)
    saved = sum(run.cost * (1 - share) for run, share in reached.items()) / sum(run.cost for run in runs)
    best = {_point(run): run for run in sorted(runs, key=lambda run: -run.losses[-1])}
    return saved, sum(reached[run] < 1 for run in best.values()), len(best)


def replay_with_behind(runs, seed):
    forecaster, whole = Forecaster("loss", ["lr"]), {run: run.until(1) for run in runs}

    def stops(run, share, reached):
        done = [each for each in reached if reached[each] == 1]
        rivals = [whole[each] for each in done if _point(each) == _point(run)]
        return why_behind(run.until(share), rivals, [whole[each] for each in done], forecaster, 0.01)

    return _replay(runs, seed, stops)


def replay_with_pruner(runs, seed, kind):
    search = Search(space={}, trials=10, pruner=kind)

    def trial(run, share, state):
        curve = {int(step): loss for step, loss in run.until(share).read(["loss"])["loss"]}
        return Trial({}, state, run.losses[-1] if share == 1 else None, curve, run.length)

    def stops(run, share, reached):
        rivals = [(each, got) for each, got in reached.items() if _point(each) == _point(run)]
        trials = [trial(each, got, State.DONE if got == 1 else State.PRUNED) for each, got in rivals]
        trials.append(trial(run, share, State.RUNNING))
        since = int((share - 0.04) * run.length)
        return should_prune(search, "min", str(_point(run)), trials, len(rivals), since)

    return _replay(runs, seed, stops)
