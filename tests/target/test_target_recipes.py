"""`target` over variables: the recipe that it chooses, the runs that it takes for that, and the file that trains it."""

import math
import random

import pandas as pd
import pytest
import yaml
from conftest import outside
from memory import Memory, drive
from pytest import approx
from recipes import step_law_scores, task_r_squared, world_scores
from worlds import BEST_MIXTURE, critical_batch, true_loss

import sweep_tool
from sweep_tool.choose.registry import make_plan, plan_of
from sweep_tool.status import last_look

TRAINER = """
import json, math, os
run = json.load(open(os.environ["SWEEP_CONFIG"]))
loss = 1.7 + 400 / (run["n_params"] * {4: 0.7, 16: 1}[run.get("bits", 16)])**0.34 + 410 / run["tokens"]**0.28
loss *= 1 + 0.01 * math.log(run["lr"] / (10 / run["n_params"]**0.5)) ** 2
loss *= 1 + 0.005 * math.log(run.get("batch_size", 0) / run["tokens"]**0.45 or 1) ** 2
open(os.environ["SWEEP_METRICS"], "w").write(json.dumps({"loss": loss}))
"""
SWEEP = """
trainer: {command: ["${python}", -S, train.py], flags: none}
grid:
  n_params: [10M, 20M, 40M, 80M, 160M]
  tokens: [250M, 500M, 1B, 2B, 4B]
  lr: {start: 2.5e-4, factor: 2, n: 6}
fit: {variables: [lr]}
target: {at: {flops: 1e20}, parallel: 3}
budget: {flops: 1e19, runs: 24}
metric: loss
"""


def loss_of(run):
    others = {name: value for name, value in run.items() if name not in ("n_params", "tokens", "seed")}
    return true_loss(run["n_params"], run["tokens"], **others)


@pytest.fixture
def study(project):
    project.write("train.py", TRAINER)
    project.write("sweep.yaml", SWEEP)
    return project


def played(study, *overrides, loss=loss_of):
    history = Memory(loss)
    _, last = drive(make_plan(study.file, overrides), history)
    runs = pd.DataFrame(each.params | {"loss": history.losses[each.run.id]} for each in last.members)
    return runs, last


@pytest.mark.slow
def test_every_output_ends_with_one_recipe_and_a_file_trains_it(study):
    study.extra = ["+batch_size=4096,8192,16384,32768", "fit.variables=[lr,batch_size]", "budget.runs=30"]
    launched = study.launch().stdout
    ending = launched[launched.index("\nTarget ") :]
    assert "flops=1e20\nRecipe     n_params" in ending and "000000" not in ending
    assert ending in study.sweep("status").stdout and study.sweep("fit").stdout.startswith(ending.lstrip())
    (target,) = study.look("status")["targets"]
    recipe = target["recipe"]
    assert recipe["lr_low"] < 10 / recipe["n_params"] ** 0.5 < recipe["lr_high"]
    assert recipe["batch_size_low"] < recipe["tokens"] ** 0.45 < recipe["batch_size_high"]
    (asked,) = study.json("fit", "--flops", "1e20")["allocations"]
    assert [asked[name] for name in ("lr", "lr_high", "loss")] == approx(
        [recipe["lr"], recipe["lr_high"], target["predicted"]], rel=0.02
    )

    study.sweep("fit", "-o", "big.yaml")
    assert yaml.safe_load((study.root / "big.yaml").read_text())["expect"] == "sweep.yaml"
    (big,) = sweep_tool.launch(study.root / "big.yaml").itertuples()
    assert 0.98e20 < 6.0 * big.n_params * big.tokens <= 1e20 and big.batch_size in (32768, 65536)
    assert big.lr == approx(recipe["lr"], rel=0.3) and target["low"] < big.loss < target["high"]


@pytest.mark.slow
def test_the_picks_do_not_depend_on_which_run_ends_first(study):
    def picks(seed):
        plan, history, order = make_plan(study.file), Memory(loss_of), random.Random(seed)
        while True:
            expansion = history.decide(plan, looks_ahead=True)
            history.choices.update(expansion.choices)
            history.queued |= {each.run.id: each for each in expansion.members if each.is_ready}
            waiting = [each.run for id, each in history.queued.items() if id not in history.losses]
            if not waiting and not expansion.choices:
                return history.choices, expansion.prediction.forecasts()
            for run in order.sample(waiting, order.randint(0, len(waiting))):
                history.losses[run.id] = loss_of(run.trainer.args)

    first = picks(0)
    assert len(first[0]) > 15 and picks(1) == first == picks(2)


def test_a_second_precision_is_run_only_beside_its_twin(study):
    runs, _ = played(study, "+bits=4,8,16", "target.at={n_params: 1B, tokens: 20B, bits: 4}", "budget.runs=16")
    widths = runs.groupby(["n_params", "tokens", "lr"]).bits.agg(set)
    assert set(runs.bits) == {4, 8, 16} and all(4 in each for each in widths)


def test_an_axis_that_is_not_named_becomes_a_variable(study):
    _, last = played(study, "+optimizer=adamw,muon", "budget.runs=14")
    assert last.prediction.variables == "lr,optimizer" and last.prediction.forecasts()[0].recipe["optimizer"] == "muon"


def test_rates_that_diverge_are_soon_left_alone(study):
    runs, last = played(study, loss=lambda run: math.nan if run["lr"] * run["n_params"] ** 0.4 > 5 else loss_of(run))
    assert 1 <= runs.loss.isna().sum() <= 4 and len(runs) == 24 and last.prediction.forecasts()


def test_the_recipe_keeps_to_the_limits_and_to_what_is_fixed(study):
    at = "target.at={flops: 1e21, memory: 200M, serve_tokens: 1e11, lr: 0.001}"
    _, last = played(study, "+bits=4,16", "fit.variables=[lr,bits]", at, "budget.runs=14")
    (found,) = last.prediction.forecasts()
    assert "lr" not in found.recipe and found.recipe["bits"] == 4 and found.n_params == approx(400e6)
    assert found.n_params * (6 * found.tokens + 2e11) == approx(1e21)


@pytest.mark.parametrize("rates", ["  eta: {start: 2.5e-4, factor: 2, n: 6}", "tune: {eta: {start: 1e-3, factor: 2}}"])
def test_the_recipe_has_the_rate_where_each_point_is_tuned(study, rates):
    text = SWEEP.replace("  lr: {start: 2.5e-4, factor: 2, n: 6}", rates)
    study.write("sweep.yaml", text.replace("fit: {variables: [lr]}", "roles: {eta: lr}"))
    budget = ["budget.runs=60", "budget.flops=1e20"]

    def loss(run):
        penalty = 0.03 * math.log(run["eta"] * run["n_params"] ** 0.5 / 10) ** 2
        return (1.7 + 400 / run["n_params"] ** 0.34 + 410 / run["tokens"] ** 0.28) * (1 + penalty)

    (found,) = played(study, *budget, loss=loss)[1].prediction.forecasts()
    assert found.recipe["lr"] == approx(10 / found.n_params**0.5, rel=0.4)
    assert found.recipe["lr_low"] < 10 / found.n_params**0.5 < found.recipe["lr_high"]
    fixed = "target.at={n_params: 1B, tokens: 20B, eta: 0.001}"
    assert "lr" not in played(study, *budget, fixed, loss=loss)[1].prediction.forecasts()[0].recipe


def test_a_confirmation_trains_the_chosen_rate(study):
    runs, last = played(study, "target.at={n_params: 640M, tokens: 16B}", "+target.confirm=true", "budget.runs=14")
    (big,), (found,) = runs[runs.confirmation].itertuples(), last.prediction.forecasts()
    assert big.lr == found.recipe["lr"] == float(f"{big.lr:.2g}") and found.observed == big.loss
    assert found.low < big.loss < found.high


def experts_within(study, memory):
    """The target's weights take 1.28 GB for each expert."""
    study.write("sweep.yaml", SWEEP.replace("lr: {start: 2.5e-4, factor: 2, n: 6}", "experts: [2, 4, 8, 16]"))
    at = f"target.at={{n_params: 640M, tokens: 16B, memory: {memory}}}"
    return [at, "target.confirm=true", "budget.runs=12", "fit.variables=[experts]", "fit.weight_bytes=2*N*experts"]


def test_a_confirmation_is_not_rounded_up_beyond_the_memory(study):
    runs, _ = played(study, *experts_within(study, "19G"))
    assert runs[runs.confirmation].experts.tolist() == [8]


def test_a_look_that_plans_nothing_says_why_no_target_was_trained(study, monkeypatch):
    def refuse(entry, goal, fitted):
        raise sweep_tool.SweepError("no rounding will do")

    monkeypatch.setattr("sweep_tool.target.confirmation.settle", refuse)
    plan, history = make_plan(study.file, experts_within(study, "19G")), Memory(loss_of)
    drive(plan, history)
    notes = history.decide(plan, looks_ahead=False).notes
    assert "the target cannot be confirmed: no rounding will do" in notes


def test_nothing_is_confirmed_while_most_picks_have_failed(study):
    at = ["target.at={n_params: 640M, tokens: 16B}", "target.confirm=true"]
    runs, last = played(study, *at, loss=lambda run: loss_of(run) if run["n_params"] < 3e7 else None)
    assert not runs.confirmation.any() and "the target is not trained yet" in last.notes[-1]


MIXTURES = """
trainer: {command: [train]}
params: {n_params: 100M, tokens: 3B}
mixture: {of: [w_web, w_code, w_books], n: 200}
metric: loss
"""


def test_a_mixture_axis_is_seeded_sums_to_one_and_grows_at_its_end(project):
    project.write("sweep.yaml", MIXTURES)
    runs, fewer = sweep_tool.plan(project.file), sweep_tool.plan(project.file, ["mixture.n=20"])
    shares = runs[list(BEST_MIXTURE)]
    assert len(runs) == 200 and shares.sum(axis=1).tolist() == approx([1] * 200) and shares.min().min() >= 0
    assert shares.iloc[0].tolist() == [0.4864, 0.3709, 0.1427]  # on which run ids depend
    assert fewer.run_id.tolist() == runs.run_id[:20].tolist()
    assert not set(sweep_tool.plan(project.file, ["mixture.seed=1"]).run_id) & set(runs.run_id)
    with pytest.raises(sweep_tool.SweepError, match="set all of w_web, w_code, w_books or none"):
        sweep_tool.plan(project.file, ["w_web=0.5"])


@pytest.mark.slow
def test_a_target_chooses_among_mixtures(project):
    project.write("sweep.yaml", MIXTURES + "target: {at: {n_params: 100M, tokens: 3B}}\nbudget: {runs: 16}")
    runs, last = played(project)
    (found,) = last.prediction.forecasts()
    assert len(runs) == 16 and {name: found.recipe[name] for name in BEST_MIXTURE} == approx(BEST_MIXTURE, abs=0.1)


@pytest.mark.parametrize(
    ("overrides", "warning"),
    [
        (["+warmup=8", "target.at={flops: 1e20, warmup: 32}"], "warmup=32, which no candidate has and the law ignores"),
        (["~fit", "target.at={flops: 1e20, lr: 0.001}"], "but is predicted at the best lr"),
        (["budget.gpu_hours=5"], "budget.gpu_hours cannot bind"),
    ],
)
def test_plan_warns_of_what_the_prediction_cannot_allow_for(study, overrides, warning):
    assert any(warning in said for said in study.look("plan", *overrides)["warnings"])


@pytest.mark.parametrize(
    ("overrides", "fault"),
    [
        (["+depth=8", "target.at={flops: 1e20, depth: 32}"], "depth: the law would ignore it"),
        (["+w_format=none", "target.at={flops: 1e20, w_format: int2}"], "w_format: the law would ignore it"),
        (["+opt=adamw,muon", "~fit", "fit.law=chinchilla"], "runs differ in opt, which cannot be a variable"),
    ],
)
def test_what_would_be_pooled_or_ignored_is_refused_but_can_still_be_read(study, overrides, fault):
    for verb in ("plan", "launch"):
        assert fault in study.sweep(verb, *overrides, status=2).stderr
    assert not study.store.exists()
    assert any(fault in note for note in study.look("status", *overrides)["notes"])


@pytest.mark.parametrize(
    ("at", "message"),
    [
        ("{flops: 1e400}", "must be one number above 0 and up to 1e35"),
        ("{n_params: 1e30, tokens: 1B}", "must be one number above 0 and up to 1e15"),
        ("{flops: 1e20, memory: lots}", "memory"),
        ("{n_params: 1B, tokens: 20B, serve_tokens: 1e12}", "serve_tokens is paid for from a budget"),
        ("{flops: 1e20, lr: -1}", "lr"),
    ],
)
def test_a_target_that_cannot_be_is_refused(study, at, message):
    with pytest.raises(sweep_tool.SweepError, match=message):
        sweep_tool.launch(study.file, [f"target.at={at}"])
    assert not study.store.exists()


@pytest.mark.slow
def test_status_keeps_a_prediction_only_while_nothing_changes(study, monkeypatch):
    study.extra = ["lr=0.001,0.002,0.004", "budget.runs=8"]
    study.launch()
    monkeypatch.setattr(last_look, "MANY", 1)
    plans = []
    monkeypatch.setattr("sweep_tool.status.opening.plan_of", lambda *args: plans.append(1) or plan_of(*args))
    first = study.look("status")
    assert study.look("status") == first and first["targets"] and len(plans) == 1
    assert len(study.status("--where", "lr < 1")) == 8 and len(plans) == 1

    study.run("launch", "sweep.yaml", "~target", "~budget", "name=other", "lr=0.001", "n_params=80M", "tokens=4B")
    second = study.look("status")
    assert len(second["runs"]) == 9 and second["targets"] != first["targets"]
    study.write("sweep.yaml", SWEEP.replace("1e20", "2e20"))
    assert study.look("status")["targets"][0]["name"] == "flops=2e20"


@pytest.mark.slow
def test_a_world_that_is_not_of_the_laws_form(tmp_path):
    found = world_scores(tmp_path, critical_batch, seed=0)
    assert found["runs"] <= 120 and found["above_best"] <= 0.005 and found["inside"]
    assert found["rate_range"] < 10 and found["rate_inside"]


@pytest.mark.slow
def test_published_tables_with_variables(tmp_path):
    tables = outside("tables")
    assert step_law_scores(tmp_path, tables)["above_best"] <= 0.0025
    assert task_r_squared(tmp_path, tables, "experts", 0.05)["r_squared"] >= 0.8


def test_a_recipe_replaces_only_a_file_that_is_as_sweep_wrote_it(project):
    project.toy(
        "grid: {n_params: [30M, 120M], tokens: [1B, 4B]}\nderive: {x: 400 / n_params**0.34 + 410 / tokens**0.28}"
    )
    project.launch()
    for flops in ("1e20", "1e21"):
        project.sweep("fit", "--flops", flops, "-o", "big.yaml")
    edited = (project.root / "big.yaml").read_text().replace("metric:", "# Mine.\nmetric:")
    project.write("big.yaml", edited)
    for name, remedy in (("big.yaml", "choose another name"), ("sweep.yaml", "a name of its own")):
        assert remedy in project.sweep("fit", "--flops", "1e22", "-o", name, status=2).stderr
    assert (project.root / "big.yaml").read_text() == edited
