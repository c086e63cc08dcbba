import os
import shutil
import signal

import pytest
from conftest import REPOSITORY, is_running, until

import sweep_tool

LLAMA = """
trainer: torch_llama
params: {model: 7k, lr: 0.01, schedule: wsd, warmup_steps: 5}
grid: {tokens: [10240, 20480]}
derive: {steps: tokens // 512}
branch: tokens
metric: val_loss
"""
TOY = """
params:
  n_params: 10
  trainer.branch: {step: steps - 2, trunk: {steps: "${run.step}", is_trunk: true}, args: {parent: "${run.parent}"}}
  trainer.args: {steps: "${steps}", save_each: true, hold_at: 3}
grid: {tokens: [10, 20]}
derive: {steps: tokens}
branch: tokens
resources: {time: 1m}
"""


@pytest.mark.parametrize("trainer", ["torch_llama", "jax_llama"])
@pytest.mark.slow
def test_a_branched_run_ends_with_the_loss_of_one_trained_from_scratch(project, trainer):
    project.write("sweep.yaml", LLAMA.replace("torch_llama", trainer))
    branched = sweep_tool.launch(project.file)
    assert "steps 33 to 40" in project.run("logs", branched.run_id[1]).stdout
    assert sweep_tool.plan(project.file, ["~branch"]).run_id.equals(branched.run_id)
    scratch = sweep_tool.launch(project.file, ["~branch", "trainer.version=scratch", "tokens=20480"])
    assert scratch.val_loss.item() == branched.val_loss[1]


def spans(project):
    return [(event["step"], event["config"]["steps"]) for event in project.events("start")]


@pytest.mark.slow
@pytest.mark.usefixtures("anywhere")
def test_an_outside_trainer_branches_through_a_kill_and_a_larger_budget_continues_the_trunk(project):
    project.toy(TOY)
    launch = project.background()
    until(lambda: [path.read_text() for path in project.store.glob("*/work/step")] == ["2"])
    os.kill(project.worker_pids()[0], signal.SIGKILL)
    launch.kill()
    until(lambda: not is_running(project.events("start")[0]["pid"]))
    project.release()
    until(lambda: "running" not in project.states())
    project.launch()
    assert sorted(spans(project)) == [(0, 8), (2, 8), (8, 10), (8, 18), (18, 20)]
    project.launch("tokens=10,20,30")
    assert spans(project)[5:] == [(18, 28), (28, 30)]
    assert [row["loss_step"] for row in project.rows("tokens=10,20,30")] == [10, 20, 30]


@pytest.mark.cluster
def test_branches_go_on_where_compute_nodes_cannot_submit(on_slurm, cluster):
    cluster.wrap("sbatch", '[ -z "$ON_NODE" ] || exit 1\nexec $REAL "$@"')
    on_slurm.toy(TOY + "executor: {kind: slurm, time: 10m, setup: export ON_NODE=1}")
    on_slurm.release()
    on_slurm.sweep("launch")
    until(lambda: on_slurm.states() == ["done"] * 4, 120)


def test_a_trunk_whose_checkpoint_is_gone_is_passed_over(project):
    project.toy(TOY)
    project.release()
    project.launch()
    shutil.rmtree(project.store / project.status()[2]["id"] / "work")
    project.launch("tokens=10,20,30")
    assert spans(project)[4:] == [(8, 28), (28, 30)]


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("wsd", "cosine", "under cosine every step depends on the budget"),
        (", warmup_steps: 5", "", "the warm-up is a tenth of the budget"),
        ("derive: {", "derive: {warmup_steps: steps // 10, ", "warmup_steps depends on tokens"),
        ("trainer: torch_llama", "trainer: {command: [x]}", "does not say how its runs branch"),
    ],
)
def test_plan_refuses_where_sharing_would_change_the_result(project, old, new, why):
    with pytest.raises(sweep_tool.SweepError, match=why):
        sweep_tool.plan(project.write("sweep.yaml", LLAMA.replace(old, new)))


def test_the_packaged_sweep_spends_at_most_60_percent(project):
    shutil.copy(REPOSITORY / "sweeps/token_budgets.yaml", project.file)
    plan = project.json("plan")
    assert plan["flops_unshared"] == 6 * (6984 + 27792 + 110880) * 1_228_800
    assert plan["flops"] == pytest.approx(plan["flops_unshared"] * (0.8 * 409.6 + 0.2 * 1228.8) / 1228.8)
    assert "47% of 1.07e+12 as separate runs" in project.sweep("plan").stdout
