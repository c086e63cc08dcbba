"""`target`: what it chooses, what it spends, and what it says."""

import json
import math
import re

import numpy as np
import pandas as pd
import pytest
from conftest import outside
from memory import Memory, drive
from pytest import approx
from replay import in_memory, quest_runs, write_target_sweep
from surfaces import benchmark_surfaces, large, score, split

import sweep_tool
from sweep_tool.choose.registry import make_plan

TRAINER = """
import json, math, os
run = json.load(open(os.environ["SWEEP_CONFIG"]))
size = run["n_params"] * {2: 0.3, 4: 0.7, 16: 1}[run.get("bits", 16)]
loss = 1.7 + 400 / size**0.34 + 410 / run["tokens"]**0.28
loss *= 1 + 0.01 * math.log2(run.get("lr", 0) / (10 / run["n_params"]**0.5) or 1) ** 2
open(os.environ["SWEEP_METRICS"], "w").write(json.dumps({"loss": loss}))
open(os.environ["TRAINED"], "a").write(os.environ["SWEEP_RUN_DIR"] + "\\n")
"""
SWEEP = """
trainer: {command: ["${python}", -S, train.py], flags: none, env: {TRAINED: "${root}/trained"}}
grid:
  n_params: [10M, 20M, 40M, 80M, 160M, 320M]
  tokens: [250M, 500M, 1B, 2B, 4B, 8B]
target:
  at: [{n_params: 1280M, tokens: 32B}]
budget: {flops: 5e18}
metric: loss
"""
TUNED = ["tune.lr.values=[0.000125,0.00025,0.0005,0.001,0.002,0.004,0.008]"]


def true_loss(args):
    size = args["n_params"] * {2: 0.3, 4: 0.7, 16: 1}[args.get("bits", 16)]
    off = math.log2(args["lr"] / (10 / args["n_params"] ** 0.5)) if "lr" in args else 0
    return (1.7 + 400 / size**0.34 + 410 / args["tokens"] ** 0.28) * (1 + 0.01 * off**2)


TRUTH = true_loss({"n_params": 1280e6, "tokens": 32e9})


@pytest.fixture
def study(project):
    project.write("train.py", TRAINER)
    project.write("sweep.yaml", SWEEP)
    return project


def played(project, *overrides, loss=true_loss, history=None, more=""):
    project.write("sweep.yaml", SWEEP + more)
    history = history or Memory(loss)
    _, last = drive(make_plan(project.file, overrides), history, at_once=1)
    return history, last


def spent(history):
    return sum(charge.flops for charge in history.charges().values())


def trained(project):
    return (project.root / "trained").read_text().splitlines()


@pytest.mark.slow
def test_a_sweep_predicts_confirms_and_carries_on_under_a_larger_budget(study):
    study.extra = ["target.confirm=true"]
    plan = study.look("plan")
    assert len(plan["runs"]) == 1 and 0 < plan["prospect"]["half_width"] < 0.1 and plan["warnings"] == []
    assert "a 95% interval of about ±" in study.sweep("plan").stdout and not study.store.exists()

    said = study.launch().stdout.splitlines()[-4:]
    assert [line.split()[0] for line in said] == ["Target", "Predicted", "Observed", "Trained"]
    rows = pd.DataFrame(study.rows())
    chosen = rows[~rows.confirmation]
    assert 5 <= len(chosen) < 20 and 4.5e18 < (6.0 * chosen.n_params * chosen.tokens).sum() <= 5e18
    fit = study.look("fit")
    (confirmed,) = fit["confirmations"]
    assert (confirmed["n_params"], confirmed["tokens"], confirmed["observed"]) == (1280e6, 32e9, approx(TRUTH))
    assert confirmed["low"] < TRUTH < confirmed["high"] and confirmed["predicted"] == approx(TRUTH, rel=0.03)
    assert (fit["law"], fit["n_runs"]) == ("regularised", len(chosen))
    asked = sweep_tool.fit(rows, "auto").predict(1280e6, 32e9)  # the results alone say what to leave out
    assert [asked.loss.item(), asked.high.item()] == approx([confirmed["predicted"], confirmed["high"]], rel=1e-4)
    assert study.look("status")["targets"] == [confirmed]
    assert "Nothing to launch" in study.launch().stdout

    study.extra.append("budget.flops=2e19")
    study.launch()
    assert set(rows.run_id) < {row["run_id"] for row in study.rows()}
    assert len(trained(study)) == len(set(trained(study)))
    assert study.look("fit")["confirmations"] == [confirmed]  # as it was recorded before the target was trained


@pytest.mark.slow
def test_finished_runs_cost_nothing_and_always_count(study):
    earlier = sweep_tool.launch(study.file, ["~target", "~budget", "n_params=160M,320M", "tokens=1B,4B,8B"])
    assert sweep_tool.fit(study.file).n_runs == 6
    rows = sweep_tool.launch(study.file, ["budget.flops=1e18"])
    new = rows[~rows.run_id.isin(earlier.run_id)]
    assert len(rows) - len(new) == 6 and 5e17 < (6.0 * new.n_params * new.tokens).sum() <= 1e18
    assert len(trained(study)) == len(rows)


@pytest.mark.slow
@pytest.mark.parametrize("parallel", [1, 4])
def test_tuning_is_paid_for_and_no_more_points_are_under_way_than_asked(project, parallel):
    project.write("sweep.yaml", SWEEP)
    history, most = Memory(true_loss), []

    def check(request, expansion):
        most.append(len({each.group for each in expansion.members if each.run.id not in history.losses}))

    plan = make_plan(project.file, [*TUNED, f"target.parallel={parallel}", "budget.flops=2e19"])
    _, last = drive(plan, history, at_once=1, check=check)
    assert max(most) == parallel and 1.6e19 < spent(history) <= 2e19 and last.notes == []
    assert last.prediction.forecasts()[0].predicted == approx(TRUTH, rel=0.025)


def test_a_walk_that_outgrows_the_budget_keeps_its_best_so_far_and_goes_on_later(project):
    far = ["tune.lr.start=1e-6", "tune.lr.factor=2", "target.confirm=true"]
    history, last = played(project, *far, "budget.flops=9e16")
    assert spent(history) <= 9e16 and [member.params["best"] for member in last.members].count(True) == 1
    assert "the budget ran out with 1 of the chosen points unfinished" in last.notes[0]
    _, last = played(project, *far, "tune.lr.max_runs=20", history=history)
    assert last.prediction.forecasts()[0].observed and spent(history) <= 5e18


def test_confirm_trains_one_predicted_rate_outside_the_budget_and_the_rules(project):
    history, last = played(project, *TUNED, "target.confirm=true", "budget.flops=2e19", more="where: n_params < 1e9")
    (member,) = [each for each in last.members if each.params["confirmation"]]
    assert member.params["predicted"] and 0.5 <= member.params["lr"] / (10 / 1280e6**0.5) <= 2
    assert spent(history) <= 2e19 < member.run.flops
    assert last.prediction.forecasts()[0].recipe["lr"] == member.params["lr"]


def test_a_target_that_is_also_a_candidate_is_never_fitted(project):
    text = SWEEP.replace("1280M, tokens: 32B", "10M, tokens: 250M")
    project.write("sweep.yaml", text)
    history = Memory(true_loss)
    _, last = drive(make_plan(project.file, ["target.confirm=true"]), history)
    assert [each.params["confirmation"] for each in last.members].index(True) == len(last.members) - 1
    assert (last.prediction.candidates, len(history.losses)) == (35, len(last.members))


@pytest.mark.slow
@pytest.mark.parametrize("ending", [None, math.nan], ids=["failed", "diverged"])
@pytest.mark.parametrize("tuning", [[], TUNED], ids=["plain", "tuned"])
def test_picks_that_end_badly_do_not_stall_it(project, ending, tuning):
    def loss(args):
        return ending if args["n_params"] in (10e6, 320e6) else true_loss(args)

    history, last = played(project, *tuning, "budget.flops=4e19", "target.confirm=true", loss=loss)
    assert any(loss is None or math.isnan(loss) for loss in history.losses.values())
    assert last.prediction.forecasts()[0].observed == approx(last.prediction.forecasts()[0].predicted, rel=0.03)


def test_a_width_at_which_every_run_diverges_is_given_up(project):
    history, last = played(
        project, "+bits=2,4,16", "target.at=[{n_params: 1280M, tokens: 32B, bits: 16}]",
        loss=lambda args: math.nan if args["bits"] == 2 else true_loss(args),
    )  # fmt: skip
    assert sum(map(math.isnan, history.losses.values())) == 3
    assert last.prediction.forecasts()[0].predicted == approx(TRUTH, rel=0.03)


@pytest.mark.slow
def test_a_target_that_names_no_width_is_predicted_at_each(project):
    _, last = played(project, "+bits=2,4,16", "budget.flops=2e19")
    assert [each.group for each in last.prediction.forecasts()] == ["2", "4", "16"]
    for each in last.prediction.forecasts():
        assert each.low < true_loss({"n_params": 1280e6, "tokens": 32e9, "bits": int(each.group)}) < each.high
    assert last.prediction.best_bits().endswith("the runs cannot tell 4 from 2")  # the truth is within 1%


@pytest.mark.slow
def test_a_width_that_is_clearly_best_in_the_targets_memory_is_named(project):
    def loss(args):
        return true_loss(args | {"n_params": args["n_params"] / (1.5 if args["bits"] == 2 else 1)})

    _, last = played(project, "+bits=2,4,16", "budget.flops=2e19", loss=loss)
    verdict = last.prediction.best_bits()
    assert verdict.startswith("4 if the weights must fit in the target's 320MB: 640M parameters at 4 beat 1.28B at 2")
    at_2, at_4 = (loss({"n_params": 2560e6 / bits, "tokens": 32e9, "bits": bits}) for bits in (2, 4))
    low, high = map(float, re.search(r"95%: (\S+)% to (\S+)%", verdict).groups())
    assert 0 < low < 100 * (at_2 / at_4 - 1) < high


def test_a_target_in_flops_is_the_best_size_for_them(project):
    _, last = played(project, "target.at=[{flops: 1e21}]")
    (found,) = last.prediction.forecasts()
    best = min(true_loss({"n_params": size, "tokens": 1e21 / 6 / size}) for size in np.geomspace(1e8, 1e11, 300))
    assert 6 * found.n_params * found.tokens == approx(1e21) and found.low < best < found.high


@pytest.mark.parametrize("law", ["auto", "chinchilla"])
@pytest.mark.slow
def test_the_target_and_the_comparison_rest_on_one_fit(study, law):
    study.extra = ["+bits=16,4", "fit.compare=bits", f"fit.law={law}", "budget.runs=9"]
    study.launch()
    found = study.look("fit", "--predict", "N=1280M,D=32B,bits=4", "--predict", "N=1280M,D=32B,bits=16")
    asked = [[row["loss"], row["high"]] for row in found["predictions"]]
    np.testing.assert_allclose([[row["predicted"], row["high"]] for row in found["targets"]], asked, rtol=2e-4)


def test_a_formula_over_other_columns(project):
    project.write(
        "sweep.yaml",
        """
        trainer: {command: [train]}
        grid: {width: [8, 16, 32, 64, 128, 256], depth: [1, 2, 4, 8]}
        target: {at: {width: 1024, depth: 16}}
        budget: {runs: 9}
        metric: loss
        fit: {law: E + A / (width * depth^c)^a, params: {E: [0, 3], A: [0.1, 100], a: [0.1, 1], c: [0, 2]}}
        """,
    )
    history = Memory(lambda args: 1 + 9 / (args["width"] * args["depth"] ** 0.5) ** 0.4)
    _, last = drive(make_plan(project.file), history)
    assert len(history.losses) == 9
    assert last.prediction.forecasts()[0].predicted == approx(1 + 9 / 4096**0.4, rel=1e-3)


def test_seeds_and_listed_rates_are_chosen_together(project):
    history, last = played(project, "+seed=0,1", "+lr=0.001,0.002", "budget.flops=2e19")
    sizes = pd.DataFrame(each.params for each in last.members).groupby(["n_params", "tokens"]).size()
    assert set(sizes) == {4} and len(sizes) == last.prediction.points and spent(history) <= 2e19


def test_within_stops_it_early_and_needs_no_budget(project):
    loose, last = played(project, "~budget", "target.within=4%")
    tight, _ = played(project, "~budget", "target.within=2%")
    assert last.prediction.forecasts()[0].half_width <= 0.04 and 5 <= len(loose.losses) < len(tight.losses)


def test_a_budget_in_gpu_hours_is_kept_once_a_run_has_shown_the_speed(project):
    history, _ = played(project, "budget.flops=null", "budget.gpu_hours=5", "target.parallel=4")
    assert 4 < sum(charge.work.gpu_hours for charge in history.charges().values()) <= 5


def test_a_candidate_that_failed_before_is_not_picked(project):
    _, first = played(project, "budget.runs=1")
    history = Memory(true_loss)
    history.losses[first.members[0].run.id] = None
    plan = make_plan(project.file)
    (member,) = history.decide(plan, looks_ahead=True).members
    assert member.run.id not in history.losses


def test_a_target_that_was_trained_before_is_confirmed_without_a_run(study):
    sweep_tool.launch(study.file, ["~target", "~budget", "n_params=10M,80M,1280M", "tokens=1B,32B"])
    study.extra = ["n_params=10M,80M,1280M", "tokens=1B,32B", "target.confirm=true"]
    sweep_tool.launch(study.file, study.extra)
    found = study.look("fit")
    assert (found["n_runs"], found["confirmations"][0]["observed"], len(trained(study))) == (5, approx(TRUTH), 6)


def test_cancel_ends_the_choosing(project):
    project.toy("params: {hold_at: 1}" + SWEEP[SWEEP.index("\ngrid") : SWEEP.index("metric")])
    launch = project.background()
    project.await_starts(1)
    project.sweep("cancel")
    launch.wait(60)
    assert project.states() == ["cancelled"] and len(project.events("start")) == 1


def test_a_damaged_pick_keeps_its_place_and_its_run(project):
    history, before = played(project)
    history.choices["picks/pick-2.json"] = ""
    _, after = played(project, history=history)
    assert {each.run.id for each in after.members} == {each.run.id for each in before.members} == history.losses.keys()


@pytest.mark.parametrize(
    ("overrides", "warning"),
    [
        (["budget.flops=1e17"], "the budget is too small to identify the law: it buys 3 of the points"),
        (["budget.flops=1e9"], "the budget is too small to identify the law: it buys 0 of the points"),
        (["budget.runs=3"], "the budget is too small to identify the law"),
        ([*TUNED, "budget.flops=4e17"], "the budget is too small to identify the law"),
        (["fit.law=outer", "budget.runs=6"], "the law needs 7 points or more"),
        (["n_params=10M", "tokens=1B,2B"], "the candidates cannot identify the law"),
        (["target.within=0.1%"], "target.within is 0.1%, but these candidates and this budget should reach only"),
    ],
)
def test_plan_says_what_cannot_be_had(study, overrides, warning):
    (said,) = study.look("plan", *overrides)["warnings"]
    assert warning in said


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["~budget"], "target: needs to know when to stop"),
        (["~metric"], "needs a metric"),
        (["target.within=5"], "must be a share, as in 2% or 0.02"),
        (["target.at=[{n_param: 7B}]"], "is no parameter of this sweep; did you mean 'n_params'"),
        (["target.at=[{n_params: big, tokens: 1B}]"], "must be one number above 0"),
        (["target.at=[{n_params: 7B}]"], "does not say how large the run is"),
        (["target.at=[{flops: 1e23}]", "target.confirm=true"], "must also set n_params, tokens"),
        (["+bits=4,16", "target.confirm=true"], "must also set bits"),
        (["+bits=16", "target.at=[{n_params: 7B, tokens: 1T, bits: 4}]"], "the law would ignore it"),
        (["+bits=4,16", "target.at=[{n_params: 7B, tokens: 1T, bits: [4, 16]}]"], "takes one value"),
        (["+opt=adamw,muon", "fit.compare=opt", "target.at=[{flops: 1e22, opt: mun}]"], "did you mean 'muon'"),
        (["fit.law=isoflop"], "does not predict a loss"),
    ],
)
def test_a_target_that_cannot_work_is_refused(study, overrides, message):
    with pytest.raises(sweep_tool.SweepError, match=message):
        sweep_tool.launch(study.file, overrides)
    assert not study.store.exists()


def test_a_trainers_own_argument_may_still_be_called_target(project):
    project.toy("params: {x: 1}")
    assert sweep_tool.plan(project.file, ["+target=de"]).target.item() == "de"


def replayed(tmp_path, surfaces, share, **options):
    found = []
    for surface in surfaces:
        pool, targets = split(surface)
        rows, predicted = in_memory(write_target_sweep(tmp_path, pool, targets, share, **options))
        assert (6.0 * rows.n_params * rows.tokens).sum() <= share * pool.C.sum()
        found.append(score(predicted, targets.loss))
    return pd.DataFrame(found).mean()


@pytest.mark.slow
def test_three_per_cent_of_the_compute_predicts_the_published_surfaces(tmp_path):
    found = replayed(tmp_path, large(benchmark_surfaces(outside("tables"))).values(), 0.03)
    assert found.error <= 0.011 and found.coverage >= 0.9


@pytest.mark.slow
def test_a_published_grid_over_bits(tmp_path):
    found = replayed(tmp_path, [quest_runs(outside("tables"))], 0.1)
    assert found.error <= 0.02 and found.coverage >= 0.9


@pytest.mark.parametrize(
    "section",
    ["roles: {ce: loss}\nmetric: ce", "roles: {rough: loss, ce: loss}\nmetric: ce", "roles: {ce: loss}\nmetric: loss"],
)
def test_a_target_fits_the_metric_whose_role_is_loss(project, section):
    report = """echo '{"ce": ${x}, "rough": 9, "loss": 7}' > $SWEEP_METRICS"""
    project.write(
        "sweep.yaml",
        f"trainer: {{command: [sh, -c, {json.dumps(report)}], args: {{}}}}\n{section}\n"
        "grid: {n_params: [10M, 40M, 160M], tokens: [1B, 4B, 16B]}\n"
        "derive: {x: 1.7 + 400 / n_params ** 0.34 + 1800 / tokens ** 0.36}\n"
        "target: {at: {n_params: 320M, tokens: 32B}}\nbudget: {runs: 7}",
    )
    project.launch()
    fit = project.json("fit", "--predict", "N=320M,D=32B")
    truth = 1.7 + 400 / 320e6**0.34 + 1800 / 32e9**0.36
    assert fit["predictions"][0]["loss"] == pytest.approx(truth, rel=0.02)
    assert fit["targets"][0]["predicted"] == pytest.approx(truth, rel=0.02)
