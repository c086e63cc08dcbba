"""`target` with `compare`: pairs of runs, until each arm has a verdict at the target."""

import math

import pytest
from ablations import BUDGET, GRID, SWEEP, WORLDS, play
from memory import Memory
from recipes import with_noise
from worlds import true_loss

FEW = {"n_params": GRID["n_params"][:5], "tokens": GRID["tokens"][:4], "seed": [0, 1]}


def gains(**by_arm):
    return lambda run: true_loss(run["n_params"], run["tokens"]) * by_arm.get(run["arm"], 1)


def test_runs_come_in_pairs_and_stop_once_the_verdict_is_in(tmp_path):
    runs, (found,) = play(tmp_path, WORLDS["1.3 times the compute"], seed=1)
    assert found["verdict"] == "better" and 1.1 < found["multiplier"] < 1.6
    assert (runs.groupby(["n_params", "tokens", "seed"]).arm.nunique() == 2).all()
    assert (6.0 * runs.n_params * runs.tokens).sum() < 0.8 * BUDGET and runs.seed.nunique() > 1


def test_an_arm_that_has_clearly_lost_gets_no_more_runs(tmp_path):
    changes = {"grid": FEW | {"arm": ["base", "bad", "close"]}, "budget": {"runs": 40}}
    runs, found = play(tmp_path, gains(bad=1.05, close=0.999), seed=0, **changes)
    assert {each["arm"]: each["verdict"] for each in found} == {"bad": "worse", "close": "undecided"}
    assert runs.arm.value_counts()["bad"] < runs.arm.value_counts()["close"] - 3


def test_a_second_file_trains_only_its_new_arm_where_the_baseline_has_runs(tmp_path):
    memory = Memory(with_noise(gains(first=0.97, second=1.04), seed=0))
    before, _ = play(tmp_path, None, None, memory, grid=FEW | {"arm": ["base", "first"]})
    memory.queued, memory.choices = {}, {}
    trained = dict(memory.losses)
    _, (found,) = play(tmp_path, None, None, memory, grid=FEW | {"arm": ["base", "second"]})
    new = [member.params["arm"] for id, member in memory.queued.items() if id not in trained]
    assert found["verdict"] == "worse" and set(new) == {"second"} and len(new) <= (before.arm == "base").sum()


@pytest.mark.slow
def test_each_arm_is_taken_at_its_own_best_rate(tmp_path):
    def world(run):
        best, gain = {"base": (1e-3, 1), "new": (8e-3, 0.97)}[run["arm"]]
        return gain * true_loss(run["n_params"], run["tokens"]) * (1 + 0.012 * math.log(run["lr"] / best) ** 2)

    grid = FEW | {"arm": ["base", "new"], "seed": [0], "lr": {"start": 2.5e-4, "factor": 2, "n": 7}}
    changes = {"grid": grid, "fit": SWEEP["fit"] | {"variables": ["lr"]}, "budget": {"flops": BUDGET, "runs": 50}}
    _, (found,) = play(tmp_path, world, seed=0, **changes)
    assert found["verdict"] == "better" and found["low"] < -0.03 < found["high"]


@pytest.mark.slow
def test_every_output_has_the_verdict_at_the_target(project):
    project.toy(
        """
        grid: {change: [none, fades], n_params: [10M, 30M, 100M, 300M], tokens: [1B, 4B, 16B]}
        derive:
          loss_of_none: 1.7 + 400 / n_params ** 0.34 + 1800 / tokens ** 0.36
          x: loss_of_none * (1 + (change == "fades") * 0.004 * log(n_params * tokens / 5e18)) - 1
        fit: {compare: change}
        target: {at: {n_params: 13B, tokens: 1300B}, parallel: 4}
        budget: {runs: 24}
        """
    )
    last = project.launch("--yes").stdout.splitlines()[-1]
    assert last.startswith("Verdict    none wins at the target (13B parameters, 1.3T tokens)") and "cross at" in last
    found = project.json("fit", "--plot", "law.png")
    assert found["differences"] == project.look("status")["differences"]
    assert found["differences"][0]["verdict"] == "worse" and found["comparison"]["verdict"].startswith(
        "none wins at the t"
    )
    by_arm = {each["group"]: each["predicted"] for each in found["targets"]}
    assert by_arm["fades"] / by_arm["none"] - 1 == pytest.approx(found["differences"][0]["difference"], abs=1e-4)
    assert project.json("fit", "--predict", "N=30M,D=1B")["differences"][0]["verdict"] == "better"


@pytest.mark.slow
def test_a_chance_trend_among_a_few_pairs_does_not_end_the_sweep(tmp_path):
    _, (found,) = play(tmp_path, WORLDS["no effect"], 110)  # its first 11 pairs seem to lose 1% at the target
    assert found["verdict"] == "undecided"
