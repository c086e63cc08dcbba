"""A sweep's recipe can be built and trained: it has a shape, obeys the file's rules, and is safe."""

import math

import pytest
import yaml
from memory import Memory, drive
from pytest import approx
from recipes import play
from worlds import true_loss

from sweep_tool.choose.registry import make_plan

TRAINER = """
import json, math, os
run = json.load(open(os.environ["SWEEP_CONFIG"]))
depth = run.get("layers", 8)
width = run.get("dim", 64 * depth)
size = 12 * depth * width**2 + 4000 * width
tokens = run.get("tokens", 20 * size)
loss = (1.7 + 400 / size**0.34 + 410 / tokens**0.28) * (1 + 0.01 * math.log(width / depth / 64) ** 2)
loss *= 1 + 0.01 * math.log(run.get("bsz", 0) / (64 * (tokens / 1e9) ** 0.5) or 1) ** 2
loss *= 1 + 0.01 * math.log(run.get("lr", 0) * size**0.5 / 10 or 1) ** 2
print("loss", loss, "weights", size, "seen", tokens)
"""
HEAD = """
trainer:
  command: ["${python}", -S, train.py]
  flags: none
  metrics: {patterns: ['loss (?P<loss>\\S+)%s']}
metric: loss
"""
SIZE = "derive: {n_params: 12 * layers * dim**2 + 4000 * dim}\n"


def launched(project, text, reports=""):
    project.write("train.py", TRAINER)
    project.write("sweep.yaml", HEAD % reports + text)
    return project.launch("--yes").stdout


def written(project, *words):
    project.sweep("fit", "-o", "big.yaml", *words)
    (run,) = yaml.safe_load(project.run("plan", "big.yaml", "--json").stdout)["runs"]
    return run["params"]


@pytest.mark.slow
def test_a_recipe_file_has_the_tuned_rate_beside_a_variable(project):
    grid = "grid: {layers: [4, 8, 12], tokens: [1B, 4B], bsz: [64, 256], lr: [0.0005, 0.002, 0.008]}\n"
    launched(project, grid + "derive: {n_params: 49152 * layers**3}\nroles: {layers: ignore}\nfit: {variables: [bsz]}")
    big = written(project, "--given", "layers=20", "--given", "tokens=30B")
    assert big["lr"] == approx(10 / big["n_params"] ** 0.5, rel=0.5) and big["bsz"] > 128


@pytest.mark.slow
def test_a_recipe_has_a_shape_that_obeys_the_rules_and_its_file_trains(project):
    grid = "grid: {dim: [256, 384, 512, 768], layers: [4, 8, 12], tokens: [1B, 4B]}\n"
    launched(project, grid + SIZE + "where: [layers <= 24, dim % 256 == 0 or dim < 400, n_params * tokens < 3e17]")
    (asked,) = project.json("fit", "--flops", "1e22")["allocations"]
    assert (asked["layers"], asked["limited_by"]) == (24, ["layers <= 24"])
    big = written(project, "--flops", "1e22")
    assert big["layers"] <= 24 and big["dim"] % 256 == 0 and big["n_params"] == approx(asked["n_params"], rel=0.2)
    assert 6 * big["n_params"] * big["tokens"] == approx(1e22, rel=0.01)
    project.run("launch", "big.yaml", "--yes")

    big = written(project, "--flops", "1e22", "--given", "dim=4864", "--given", "layers=20")
    assert big["dim"] == 4864 and 6 * big["n_params"] * big["tokens"] == approx(1e22, rel=0.01)
    big = written(project, "--given", "n_params=1B", "--given", "tokens=20B")
    assert big["n_params"] == 12 * big["layers"] * big["dim"] ** 2 + 4000 * big["dim"] == approx(1e9, rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("fit", ["fit: {variables: [bsz, lr]}", ""])
def test_a_rule_on_a_derived_value_limits_a_variable_or_a_tuned_setting(project, fit):
    grid = "grid: {layers: [4, 8, 12], tokens: [1B, 4B], bsz: [64, 128, 256], lr: [0.001, 0.004]}\n"
    derive = "derive: {n_params: 49152 * layers**3, load: bsz * seq}\nparams: {seq: 1024}\n"
    launched(project, f"{grid}{derive}where: [load < 300000]\nroles: {{layers: ignore}}\n{fit}")
    given = ["--given", "n_params=1B", "--given", "tokens=300B"]
    (asked,) = project.json("fit", *given)["allocations"]
    assert 250 < asked["bsz" if fit else "batch_size"] < 293 and "the rule 'load < 300000' limits" in asked["notes"]
    assert 250 < written(project, "--given", "layers=26", "--given", "tokens=300B")["bsz"] < 293


@pytest.mark.slow
@pytest.mark.parametrize("at", ["layers: 26", "flops: 9e19"])
def test_a_trainer_may_work_out_its_size_and_tokens_from_the_depth_alone(project, at):
    text = "grid: {layers: [4, 6, 8, 10, 12, 14, 16, 20]}\nroles: {weights: size, seen: tokens}\n"
    launched(
        project,
        text + f"target: {{at: {{{at}}}}}\nbudget: {{flops: 1e19}}",
        r" weights (?P<weights>\S+) seen (?P<seen>\S+)",
    )
    rows, (target,) = project.rows(), project.look("status")["targets"]
    assert len(rows) > 4 and 5e18 < sum(6 * row["weights"] * row["seen"] for row in rows) <= 1e19
    size = 49152 * 26**3 + 4000 * 64 * 26
    assert target["n_params"] == approx(size, rel=0.02)
    assert target["low"] < 1.7 + 400 / size**0.34 + 410 / (20 * size) ** 0.28 < target["high"]
    assert written(project) == {"layers": 26}


def test_a_budget_in_flops_buys_no_second_run_if_the_trainer_reports_no_size(project):
    project.write(
        "sweep.yaml", HEAD % "" + "grid: {layers: [4, 8, 12, 16]}\ntarget: {at: {layers: 26}}\nbudget: {flops: 1e20}"
    )
    memory = Memory(lambda run: 3.0)
    _, last = drive(make_plan(project.file), memory)
    assert len(memory.losses) == 1 and "has not reported a size" in " ".join(last.notes)


SMALL = {
    "trainer": {"command": ["train"]},
    "grid": {
        "n_params": ["50M", "100M", "200M", "400M", "800M", "1600M"],
        "tokens": ["1B", "4B", "16B"],
        "lr": {"start": 5e-4, "factor": 2, "n": 6},
    },
    "fit": {"variables": ["lr"]},
    "target": {"at": {"n_params": "14B", "tokens": "300B"}, "parallel": 4},
    "metric": "loss",
}


def test_target_finds_the_edge_with_cheap_runs(tmp_path):
    def world(run):
        loss = true_loss(run["n_params"], run["tokens"]) * (1 + 0.01 * math.log(run["lr"] / 4e-3) ** 2)
        return loss if run["lr"] <= 2e-2 * (run["n_params"] / 5e7) ** -0.55 else math.nan

    runs, (forecast,) = play(tmp_path, SMALL | {"budget": {"flops": 2e20}}, world)
    flops, diverged = runs.n_params * 1.0 * runs.tokens, runs.loss.isna()
    assert runs[diverged].n_params.nunique() > 1 and flops[diverged].sum() < 0.25 * flops.sum()
    assert 4e-4 < forecast.recipe["lr"] < 9e-4 and forecast.recipe["limited_by"] == ["risk"]


def test_under_a_cap_on_runs_it_picks_larger_ones_and_uses_its_flops(tmp_path):
    sweep = SMALL | {"budget": {"flops": 4e20, "runs": 12}}
    runs, _ = play(tmp_path, sweep, lambda run: true_loss(run["n_params"], run["tokens"], run["lr"]))
    assert len(runs) <= 12 and 3e20 < (6.0 * runs.n_params * runs.tokens).sum() <= 4e20


@pytest.mark.slow
def test_a_reward_is_predicted_and_confirmed_in_its_own_units(project):
    project.write(
        "sweep.yaml",
        """
trainer:
  command: [awk, 'BEGIN {print "reward", 40 - 9000 / ${n_params}^0.3 - 9000 / ${tokens}^0.3}']
  args: {}
  metrics: {patterns: ['reward (?P<reward>\\S+)']}
grid: {n_params: [250M, 500M, 1B, 4B], tokens: [100M, 300M, 1B, 3B]}
target: {at: {n_params: 16B, tokens: 10B}, parallel: 4, confirm: true}
budget: {runs: 10}
metric: {name: reward, goal: max}
""",
    )
    assert "Predicted  reward 2" in project.launch("--yes").stdout
    (target,) = project.look("status")["targets"]
    assert target["low"] < target["observed"] == approx(40 - 9000 / 16e9**0.3 - 9000 / 1e10**0.3, abs=1e-3)
    assert target["observed"] < target["high"] and target["of_loss"]["observed"] == approx(
        target["of_loss"]["predicted"], rel=0.1
    )
    project.sweep("fit", "--plot", "law.png")
