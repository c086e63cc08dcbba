"""What `status` says of a running run."""

import pytest
from watching import final_loss, finish, reports, set_running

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
