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
    assert 0.9 * 8 * 0.5 < plan["seconds"] < 1.1 * 2 * longest  # eight steps, at a speed that is fitted to both runs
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


@pytest.mark.slow
def test_gpu_hours_hold_to_within_one_run_although_all_could_start_at_once(anywhere):
    project = anywhere
    project.toy("grid: {x: [1, 2, 3, 4]}\nparams: {delay: 2}\nresources: {gpus: 1}\nbudget: {gpu_hours: 0.0008}")
    project.extra += [] if project.extra else ["executor.slots=4"]
    project.launch(env={} if "executor=slurm" in project.extra else {"CUDA_VISIBLE_DEVICES": "124,125,126,127"})
    hours = [row["gpu_hours"] for row in project.rows() if row["state"] == "done"]
    assert 0 < len(hours) == len(project.events("start")) < 4 and sum(hours) - hours[-1] < 0.0008


@pytest.mark.slow
def test_runs_that_take_far_longer_than_the_first_stop_at_the_cap_but_for_one(project):
    project.toy(
        "grid: {x: [1, 2, 3, 4]}\nderive: {hold_at: None if x == 1 else 1}\n"
        "resources: {gpus: 1}\nexecutor: {slots: 3}\nbudget: {gpu_hours: 0.0025}"
    )
    launch = project.background(env={"CUDA_VISIBLE_DEVICES": "128,129,130"})
    until(lambda: len(project.events("saved")) == 2)
    project.release()
    assert launch.wait(60) == 0
    assert project.states() == ["done", "done", "interrupted", "interrupted"]
    assert "the budget is reached" in project.launch(env={"CUDA_VISIBLE_DEVICES": "128"}).stderr
    assert len(project.events("start")) == 4


def test_a_budget_that_can_limit_nothing_is_refused(project):
    project.toy("grid: {x: [1, 2]}\nbudget: {gpu_hours: 5}")
    assert "add budget.flops or budget.runs" in project.launch(status=2).stderr
