"""`target.known`: runs from tables and from other sweeps."""

import itertools
import math

import pandas as pd
import pytest
from memory import Memory, drive
from pytest import approx
from test_target import SWEEP, TRAINER, TRUTH, true_loss

import sweep_tool
from sweep_tool.choose.registry import make_plan

OLD = pd.DataFrame(itertools.product([10e6, 20e6, 40e6, 80e6], [250e6, 1e9, 4e9]), columns=["n_params", "tokens"])
OLD["loss"] = [true_loss(run) for run in OLD.to_dict("records")]
FROM_WANDB = pd.DataFrame(
    {"Name": "run", "State": "finished", "model.n_params": OLD.n_params, "tokens": OLD.tokens, "val/loss": OLD.loss}
)
CRASHED = pd.DataFrame([{"Name": "x", "State": "crashed", "model.n_params": 160e6, "tokens": 8e9, "val/loss": 9.0}])


@pytest.fixture
def study(project):
    project.write("train.py", TRAINER)
    project.write("sweep.yaml", SWEEP)
    project.extra = ["target.known=[old.csv]", "budget.runs=3"]
    return project


def played(study, table):
    table.to_csv(study.root / "old.csv", index=False)
    _, last = drive(make_plan(study.file, study.extra), Memory(true_loss))
    return pd.DataFrame(each.params for each in last.members), last.prediction.forecasts()[0]


@pytest.mark.parametrize(
    "table",
    [
        OLD.rename(columns={"n_params": "N", "tokens": "D"}),
        OLD.assign(flops=6 * OLD.n_params * OLD.tokens).drop(columns="tokens"),
        pd.concat([FROM_WANDB, CRASHED]),
    ],
    ids=["other names", "compute for tokens", "from W&B"],
)
def test_known_runs_are_fitted_and_not_trained_again(study, table):
    runs, found = played(study, table)
    assert 2 <= len(runs) <= 3 and runs.astype(float).merge(OLD).empty
    assert found.predicted == approx(played(study, OLD)[1].predicted)
    assert found.predicted == approx(TRUTH, rel=0.02) and found.low < TRUTH < found.high


def test_known_runs_may_have_a_variable(study):
    def loss_of(run):
        return true_loss(run) * (1 + 0.01 * math.log(run["wd"] / 0.1) ** 2)

    old = OLD.assign(wd=[0.03, 0.1, 0.3, 1.0] * 3)
    old.assign(loss=list(map(loss_of, old.to_dict("records")))).to_csv(study.root / "old.csv", index=False)
    plan = make_plan(study.file, [*study.extra, "+wd=0.03,0.1,0.3", "+fit.variables=[wd]"])
    (found,) = drive(plan, Memory(loss_of))[1].prediction.forecasts()
    assert found.low < TRUTH < found.high and found.recipe["wd_low"] < 0.1 < found.recipe["wd_high"]


@pytest.mark.slow
def test_known_runs_that_disagree_get_an_offset(study):
    OLD.assign(loss=1.05 * OLD.loss).to_csv(study.root / "old.csv", index=False)
    study.launch()
    found = study.look("fit")
    assert found["n_runs"] == len(OLD) + len(study.rows())
    assert any("old.csv" in said and "offset" in said for said in found["warnings"])
    OLD.to_csv(study.root / "old.csv", index=False)
    agreed = study.look("fit")
    assert not any("offset" in said for said in agreed["warnings"])
    assert found["targets"][0]["predicted"] == approx(agreed["targets"][0]["predicted"], rel=0.01)


@pytest.mark.slow
def test_another_sweeps_runs_are_known(study):
    old = SWEEP[: SWEEP.index("grid:")] + "grid: {n_params: [5M, 15M, 45M], tokens: [300M, 3B]}\nmetric: loss"
    study.write("old.yaml", old)
    study.extra = ["target.known=[old.yaml]", "budget.runs=2"]
    assert "target.known: no run of old.yaml is done" in study.look("plan")["warnings"]
    sweep_tool.launch(study.root / "old.yaml")
    study.launch()
    found = study.look("fit")
    assert found["n_runs"] == 8 and found["targets"][0]["low"] < TRUTH < found["targets"][0]["high"]


@pytest.mark.parametrize(
    ("table", "overrides", "message"),
    [
        (OLD, ["target.known=[new.csv]"], "there is no file"),
        (OLD, ["target.known=[old.csv, ./old.csv]"], "would count twice"),
        (OLD, ["target.known=[sweep.yaml]"], "would count twice"),
        (OLD.drop(columns="loss"), ["target.known=[old.csv]"], "no column is clearly the loss"),
        (OLD, ["target.known=[old.csv]", "+bits=4,16"], "the law reads bits, and there is no such column"),
    ],
)
def test_a_table_that_cannot_be_used_is_refused(study, table, overrides, message):
    table.to_csv(study.root / "old.csv", index=False)
    with pytest.raises(sweep_tool.SweepError, match=message):
        sweep_tool.launch(study.file, overrides)
    assert not study.store.exists()
