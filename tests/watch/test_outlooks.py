"""What `status` says of a running run."""

import math
import os
import time

import pytest
from reports import record
from watching import final_loss, finish, reports, set_running

from sweep_tool.status.opening import Query, open_results
from sweep_tool.store.store import Store
from sweep_tool.watch.notifications import _about_the_end

SMALL = "params: {steps: 1000}\ngrid: {n_params: [10M, 30M, 100M, 300M], tokens: [1B, 3B, 10B]}\n"


def is_small(params):
    return params["n_params"] * params["tokens"] < 3e18


def running(project):
    (run,) = [run for run in project.status() if run["state"] == "running"]
    return run


def test_a_healthy_run_has_a_forecast_and_is_on_track(project):
    project.toy(SMALL)
    (big,) = finish(project, is_small)
    final = final_loss(big["params"])
    set_running(project, big, reports(final, until=250))
    run = running(project)
    assert (run["progress"], run["track"]) == (0.25, "on")
    assert run["forecast_low"] < final < run["forecast_high"] < 1.02 * final
    assert run["forecast"] == pytest.approx(final, rel=0.001)
    assert run["seconds_left"] == pytest.approx(1800, rel=0.2)
    assert (
        f"25%, on track, loss {reports(final, 250)[-1]['loss']:.4f}, heading for 2." in project.sweep("status").stdout
    )


def test_a_lasting_jump_is_off_track_and_a_spike_is_not(project):
    project.toy(SMALL)
    (big,) = finish(project, is_small)
    final = final_loss(big["params"])
    set_running(project, big, reports(final, until=290, jump_at=250, jump=0.02))
    assert running(project)["track"] == "off"
    assert running(project)["forecast"] == pytest.approx(1.02 * final, rel=0.002)
    assert "off track: its loss rose by 2.0% at 26% of the run" in project.sweep("status").stdout
    set_running(project, big, reports(final, 290, jump_at=250, jump=0.2) + reports(final, 350)[29:])
    assert running(project)["track"] == "on"


def test_a_big_run_learns_from_the_sweep_that_it_expects(project):
    project.toy(SMALL + "name: small")
    finish(project)
    project.file.rename(project.root / "small.yaml")
    project.toy("params: {steps: 1000, n_params: 1B, tokens: 30B}\nexpect: small.yaml")
    (big,) = project.look("plan")["runs"]
    set_running(project, big, reports(final_loss(big["params"]), until=200))
    assert running(project)["track"] == "on"
    set_running(project, big, reports(1.15 * final_loss(big["params"]), until=200))  # from its first step
    assert running(project)["track"] == "off" and "the law expects" in running(project)["track_reason"]


def test_a_poor_rate_is_not_held_against_a_law_of_the_best_rates(project):
    project.toy(SMALL.replace("grid: {", "grid: {lr: [1, 2], "))
    (big,) = finish(project, lambda params: is_small(params) or params["lr"] == 1)
    set_running(project, big, reports(1.15 * final_loss(big["params"]), until=500))
    assert running(project)["track"] == "on"


@pytest.mark.parametrize(
    ("schedule", "until", "reason"), [("wsd", 500, "no finished run has its schedule"), ("cos", 20, "it is too early")]
)
def test_with_nothing_to_learn_from_there_is_no_number(project, schedule, until, reason):
    project.toy(SMALL + f"derive: {{schedule: \"'cos' if n_params * tokens < 3e18 else '{schedule}'\"}}")
    (big,) = finish(project, is_small)
    set_running(project, big, reports(2.0, until))
    run = running(project)
    assert [run[name] for name in ("forecast", "forecast_low", "forecast_high", "track")] == [None] * 4
    assert f"No forecast for 1 running run: {reason}" in project.sweep("status").stdout


def test_a_run_that_went_wrong_teaches_nothing(project):
    project.toy(SMALL)
    *_, nearest, big = finish(project, lambda params: params["n_params"] < 3e8 or params["tokens"] < 3e9)
    record(Store(project.store), nearest, reports(final_loss(nearest["params"]), jump_at=300, jump=0.15))
    set_running(project, big, reports(final_loss(big["params"]), until=200))
    assert running(project)["forecast"] == pytest.approx(final_loss(big["params"]), rel=0.002)


def test_a_drift_a_hang_and_a_nan_are_off_track(project):
    project.toy(SMALL)
    (big,) = finish(project, is_small)
    healthy = reports(final_loss(big["params"]), until=500)
    set_running(project, big, [each | {"loss": each["loss"] * (1 + 0.05 * each["step"] / 1000)} for each in healthy])
    assert "has drifted" in running(project)["track_reason"]
    set_running(project, big, healthy + [{"step": step, "loss": math.nan} for step in (510, 520)])
    assert (running(project)["track"], running(project)["track_reason"]) == ("off", "its loss is nan")
    set_running(project, big, healthy)
    os.utime(next(project.store.glob(f"{big['id']}/*/metrics.jsonl")), (0, time.time() - 400))
    assert running(project)["track_reason"].startswith("it has been at step 500 for 6m")


def test_a_key_of_unknown_meaning_separates_forecasts(project):
    project.toy(SMALL.replace("grid: {", "grid: {style: [a, b], "))
    other, *_ = finish(project, lambda params: params["style"] == "a")
    set_running(project, other, reports(3.0, until=500))
    assert running(project)["track_reason"].startswith("no finished run has its style")


@pytest.mark.parametrize("key", ["lr_drop_at", "lr_decay_frac", "final_lr_frac", "lr_knee"])
def test_a_schedule_is_no_rate_although_its_name_has_lr(project, key):
    project.toy(SMALL.replace("grid: {", f"grid: {{{key}: [0.1, 0.85], "))
    other, *_ = finish(project, lambda params: params[key] == 0.1)
    set_running(project, other, reports(3.0, until=500))
    assert running(project)["track_reason"].startswith("no finished run has its")


def test_a_big_run_that_ends_outside_its_interval_is_reported(project):
    project.toy(SMALL + "name: small")
    finish(project)
    project.file.rename(project.root / "small.yaml")
    project.toy("params: {steps: 1000, n_params: 1B, tokens: 30B}\ngrid: {seed: [0, 1]}\nexpect: small.yaml")
    good, bad = project.look("plan")["runs"]
    for run, factor in ((good, 1), (bad, 1.2)):
        record(Store(project.store), run, reports(factor * final_loss(run["params"])))
    (line,) = project.look("status")["outside"]
    assert line.startswith(bad["id"][:8]) and "OUTSIDE" in line and line in project.sweep("status").stdout
    assert line in _about_the_end(open_results(Query(project.file)))["text"]


def test_nan_between_evaluations_is_no_divergence(project):
    project.toy("grid: {x: [1, 2]}")
    project.extra = ["metric=val_loss"]
    for run, last_evaluated in zip(project.look("plan")["runs"], (9, 6), strict=True):
        values = (2.0 if step % 3 == 0 and step <= last_evaluated else math.nan for step in range(1, 11))
        record(Store(project.store), run, [{"step": step, "val_loss": value} for step, value in enumerate(values, 1)])
    assert project.states() == ["done", "diverged"]
