import os
import signal

import pytest
from conftest import until

SIZED = "params: {n_params: 1M, delay: 0.5}\nderive: {steps: tokens // 1000}\nexecutor: {slots: 1}\n"


@pytest.mark.slow
def test_plan_forecasts_from_finished_runs_and_warns_of_a_short_time(project):
    project.toy(SIZED + "grid: {tokens: [1k, 4k]}\nresources: {gpus: 1, time: 1m}")
    gpu = {"env": {"CUDA_VISIBLE_DEVICES": "121"}}
    assert project.json("plan", **gpu)["seconds"] is None
    project.launch(**gpu)
    longest = project.rows()[1]["seconds"]
    plan = project.json("plan", "tokens=8k", **gpu)
    assert longest < plan["seconds"] <= 2 * longest + 1e-6
    assert plan["gpu_hours"] == pytest.approx(plan["seconds"] / 3600)
    assert "resources.time looks too short" in project.sweep("plan", "tokens=4M", **gpu).stderr


@pytest.mark.parametrize(
    ("design", "fault"),
    [
        (
            "grid: {n_params: [1M, 2M, 4M, 8M, 16M, 32M]}\nderive: {tokens: 20 * n_params}",
            "D/N is constant at about 20",
        ),
        ("grid: {n_params: [1M, 2M], tokens: [1B, 2B, 3B, 4B]}", "it needs 3 or more model sizes, and has 2"),
    ],
)
def test_plan_warns_of_a_design_that_cannot_identify_the_law(project, design, fault):
    project.toy(design + "\nfit: chinchilla")
    assert f"cannot identify its law: {fault}" in project.sweep("plan").stderr


def test_a_retry_is_warned_about_like_a_first_launch(project):
    project.toy("params: {fail_at: 1, trainer.resume: false}")
    project.launch(status=1)
    assert "cannot resume" in project.launch("--retry", status=1).stderr


def test_a_flops_budget_counts_earlier_launches(project):
    project.toy("params: {n_params: 1}\ngrid: {tokens: [1, 2, 3, 4]}\nbudget: {flops: 40}")
    project.launch("tokens=1,2")
    (note,) = project.json("launch")["notes"]
    assert "the budget is reached" in note
    assert project.states() == ["done", "done", "done", "new"]
    project.launch("budget.flops=60")
    assert project.states() == ["done"] * 4


def test_a_budget_of_gpu_hours_stops_new_runs(project):
    project.toy(SIZED + "grid: {tokens: [2k, 3k, 4k]}\nresources: {gpus: 2}\nbudget: {gpu_hours: 0.0005}")
    assert "the budget is reached" in project.launch(env={"CUDA_VISIBLE_DEVICES": "122,123"}).stderr
    assert project.states() == ["done", "new", "new"]


def test_a_run_under_way_resumes_after_the_budget_is_reached(project):
    project.toy(
        "grid: {x: [1, 2, 3]}\nderive: {hold_at: 1 if x == 1 else None, delay: x - 1}\n"
        "resources: {gpus: 1}\nexecutor: {slots: 2}\nbudget: {gpu_hours: 0.0004}"
    )
    launch = project.background(env={"CUDA_VISIBLE_DEVICES": "124,125"})
    until(lambda: any(project.store.glob("sweeps/*/*/capped")))
    os.kill(next(event["pid"] for event in project.events("start") if event["config"]["x"] == 1), signal.SIGKILL)
    project.release()
    assert launch.wait(60) == 0
    assert project.states() == ["done", "done", "new"]
