"""On a real cluster."""

import os
import re
import signal
import subprocess
import sys

import pytest
from conftest import is_running, until

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("on_slurm")]

LLAMA = """
trainer: torch_llama
params: {model: 7k, lr: 0.01, steps: 1500, bits: 4, log_every: 10}
resources: {cpus: 8, time: 10m}
metric: val_loss
"""


def grid(count):
    return f"grid: {{x: {list(range(count))}}}\n"


def has_reported(project):
    return any(path.stat().st_size for path in project.store.glob("*/*/metrics.jsonl"))


def endings(project):
    return [path.read_text() for path in sorted(project.store.glob("*/attempt-*/end.json"))]


def preempt(cluster):
    cluster("sbatch -p high -N 2 --exclusive -o /dev/null --wrap true")


def unbroken_loss(project):
    words = ["executor=local", "trainer.version=unbroken", "resources.cpus=1", "name=unbroken"]
    project.launch(*words)
    return project.rows(*words)[0]["val_loss"]


def test_launch_returns_at_once_and_leaves_nothing_behind(project, cluster):
    project.toy(grid(5) + "params: {hold_at: 1}\nresources: {gpus: 2, time: 5m}")
    launch = project.background("--detach")
    assert launch.wait(60) == 0
    assert "5 new jobs" in launch.stdout.read()
    with pytest.raises(ProcessLookupError):
        os.killpg(launch.pid, 0)
    assert {event["env"]["CUDA_VISIBLE_DEVICES"] for event in project.await_starts(4)} == {"0,1", "2,3"}
    assert "0 new jobs" in project.sweep("launch").stdout
    for program in ("squeue", "sacct"):
        cluster.wrap(program, 'exec $REAL "$@"')
    runs = project.status()
    assert (len(cluster.calls("squeue")), len(cluster.calls("sacct"))) == (1, 0)
    assert [run["reason"] for run in runs if run["state"] == "queued"] == ["pending in Slurm: Resources"]
    jobs = cluster.jobs()
    project.release()
    until(lambda: project.states() == ["done"] * 5)
    until(lambda: not cluster.jobs())
    assert {path.name for path in project.store.glob("sweeps/*/*/jobs/*/*log*")} == {f"{j}_0_log.out" for j in jobs}


def test_an_array_past_both_limits(project, cluster):
    cluster.up("--max-submit", "13")
    project.toy(grid(18) + "params: {hold_at: 1}\nresources: {cpus: 4, time: 5m}")
    assert "Slurm took 13 jobs" in project.sweep("launch").stderr
    assert max(int(job.partition("_")[2] or 0) for job in cluster.jobs()) == 9
    project.release()
    until(lambda: project.states() == ["done"] * 18, 240)
    assert len(project.events("start")) == 18


def test_a_refused_submission_keeps_the_accepted_jobs(project, cluster):
    cluster.up("--max-array-size", "500")
    project.toy(grid(600) + "resources: {time: 5m}\nexecutor: {kind: slurm, options: {hold: true}}")
    cluster.wrap("sbatch", f'[ $1 = --test-only ] || mkdir {cluster.bin}/once || exit 1\nexec $REAL "$@"')
    assert "Slurm took 500 jobs" in project.sweep("launch").stderr
    cluster.wrap("sbatch", 'exec $REAL "$@"')
    assert "100 new jobs" in project.sweep("launch").stdout
    assert len(cluster.jobs()) == 600
    project.sweep("cancel")
    assert not cluster.jobs()


def test_small_runs_are_packed_under_a_cap_across_shapes(project, cluster):
    project.toy(
        grid(9) + "params: {delay: 0.3}\nresources: {time: 1m}\nderive: {resources.cpus: 1 + x % 3}\n"
        "executor: {kind: slurm, time: 30m, max_running: 2}"
    )
    project.launch()
    # A job for each shape, or two for the last if both earlier workers leave at once and each submits one.
    assert len({event["env"]["SLURM_JOB_ID"] for event in project.events("start")}) in (3, 4)
    assert project.most_at_once() <= 2


def test_it_goes_on_where_compute_nodes_cannot_submit(project, cluster):
    cluster.wrap("sbatch", '[ -z "$SWEEP_ON_NODE" ] || exit 1\nexec $REAL "$@"')
    project.toy(
        grid(2) + "resources: {time: 5m}\nexecutor: {kind: slurm, max_running: 1, setup: export SWEEP_ON_NODE=1}"
    )
    project.launch()
    assert project.states() == ["done"] * 2


def test_preempted_and_timed_out_runs_end_with_the_loss_of_an_unbroken_one(project, cluster):
    project.write("sweep.yaml", LLAMA.replace("cpus: 8", "cpus: 1"))
    launch = project.background()
    until(lambda: has_reported(project))
    preempt(cluster)
    until(lambda: list(project.store.glob("*/attempt-2/metrics.jsonl")), 180)
    cluster(f"scancel --signal=USR2 {cluster.jobs()[0]}")  # Slurm's warning of the time limit
    assert launch.wait(240) == 0
    first, second, _ = endings(project)
    assert '"preempted"' in first
    assert '"losses": 0' in first
    assert '"reached the time limit"' in second
    assert "steps 1 to" not in project.run("logs", project.status()[0]["id"]).stdout
    assert project.rows()[0]["val_loss"] == unbroken_loss(project)


def test_a_run_stops_in_time_for_a_slow_checkpoint_before_the_real_limit(project, cluster):
    project.toy("params: {steps: 2, hold_at: 1, save_delay: 3, trainer.stop.grace: 30s}\nresources: {time: 1m}")
    project.launch()
    assert [event["step"] for event in project.events("start")] == [0, 1]
    assert "reached the time limit" in endings(project)[0]


def test_a_preempted_trainer_that_exits_0_is_not_done(project, cluster):
    project.toy("params: {steps: 100, hold_at: 40, exit_on_term: 0}\nresources: {time: 2m}")
    launch = project.background()
    until(lambda: has_reported(project))
    preempt(cluster)
    until(lambda: endings(project))
    assert (project.status()[0]["state"], project.status()[0]["reason"][:9]) == ("interrupted", "preempted")
    assert launch.wait(120) == 0
    assert project.rows()[0]["loss_step"] == 100


def test_a_run_goes_on_where_preemption_cancels_its_job(project, cluster):
    project.toy("params: {steps: 100, hold_at: 40}\nresources: {time: 2m}")
    cluster("scontrol update partitionname=low preemptmode=cancel")
    try:
        project.sweep("launch")
        until(lambda: has_reported(project))
        preempt(cluster)
        until(lambda: project.states() == ["done"], 120)
    finally:
        cluster("scontrol update partitionname=low preemptmode=requeue")
    first, second = project.events("start")
    assert first["env"]["SLURM_JOB_ID"] != second["env"]["SLURM_JOB_ID"]
    assert second["step"] == 40
    assert '"preempted"' in endings(project)[0]


def test_scancel_stays_cancelled(project, cluster):
    project.toy("params: {steps: 3, hold_at: 1, on_term: die}\nresources: {time: 5m}")
    project.sweep("launch")
    project.await_starts(1)
    cluster(f"scancel {cluster.jobs()[0]}")
    until(lambda: not cluster.jobs())
    assert [(run["state"], run["reason"]) for run in project.status()] == [("cancelled", "cancelled by scancel")]
    assert "Nothing to launch" in project.sweep("launch").stdout


def test_a_real_failure_is_not_requeued_and_fails_its_job(project, cluster):
    project.toy("params: {steps: 5, fail_at: 3}\nresources: {time: 5m}")
    project.launch(status=1)
    until(lambda: not cluster.jobs())
    (event,) = project.events("start")
    assert cluster(f"squeue -h -t all -j {event['env']['SLURM_JOB_ID']} -o %T") == "FAILED"


def test_a_downed_nodes_attempt_ends_before_the_next_starts(project, cluster):
    project.toy(
        "params: {steps: 3, hold_at: 3, save_each: true}\nresources: {time: 10m}\nexecutor: {kind: slurm, lease: 6s}"
    )
    launch = project.background()
    (first,) = project.await_starts(1)
    node = cluster(f"squeue -h -j {first['env']['SLURM_JOB_ID']} -o %N")
    cluster.kill_daemon(f"slurmd-{node}")
    try:
        cluster(f"scontrol update nodename={node} state=down reason=test")
        assert is_running(first["pid"])
        second = project.await_starts(2, 180)[1]
        assert not is_running(first["pid"])
        assert second["step"] == (3 if project.events("saved") else 2)  # the old worker may have let it save
        assert not project.events("overlap")
        project.release()
        assert launch.wait(60) == 0
    finally:
        cluster(f"scontrol update nodename={node} state=resume")
        cluster.up()


def test_a_silent_scheduler_never_causes_a_resubmit(project, cluster):
    project.toy(grid(2) + "resources: {time: 5m}\nexecutor: {kind: slurm, options: {hold: true}}")
    project.sweep("launch")
    cluster.wrap("squeue", "exit 1")
    assert project.sweep("status").stderr.count("did not answer") == 1
    assert project.states() == ["queued"] * 2
    assert "no job was submitted" in project.sweep("launch").stderr
    assert len(cluster.jobs()) == 2


def test_a_launcher_killed_after_sbatch_loses_nothing(project, cluster):
    project.toy(grid(3) + "params: {hold_at: 1}\nresources: {time: 5m}")
    cluster.wrap("sbatch", '[ $1 = --test-only ] && exec $REAL "$@"\n$REAL "$@"\nkill -9 $PPID')
    project.sweep("launch", status=-signal.SIGKILL)
    assert "0 new jobs" in project.sweep("launch").stdout
    project.release()
    until(lambda: project.states() == ["done"] * 3)
    assert len(project.events("start")) == 3


def test_launching_from_inside_an_allocation(project, cluster):
    project.toy(
        "resources: {cpus: 2, time: 5m}\nparams: {show: [SLURM_JOB_PARTITION]}\nexecutor: {kind: slurm, partition: low}"
    )
    cluster.wrap("sbatch", f'env > {cluster.bin}/seen\nexec $REAL "$@"')
    inside = [
        "srun",
        "--cpu-bind=none",
        "--mem=500",
        sys.executable,
        "-m",
        "sweep_tool",
        "launch",
        "sweep.yaml",
        "--wait",
    ]
    subprocess.run(inside, check=True, env=os.environ | {"SBATCH_PARTITION": "high"}, timeout=120)
    assert re.findall(r"^(?:SLURM|SBATCH)\w+", (cluster.bin / "seen").read_text(), re.M) == ["SLURM_CONF"]
    assert project.events("start")[0]["env"]["SLURM_JOB_PARTITION"] == "low"


def test_site_settings_reach_the_job(project, cluster):
    project.write(
        "conf/executor/slurm.yaml",
        """
        kind: slurm
        exclude: [n1]
        setup: [export FROM_SETUP=$HOME]
        prefix: [env, FROM_PREFIX=yes]
        options: {comment: it is $(mine), exclusive: false}
        """,
    )
    project.toy("resources: {time: '0:20:00', mem: 1G}\nparams: {show: [FROM_SETUP, FROM_PREFIX, SLURMD_NODENAME]}")
    script = project.sweep("plan", "--script").stdout
    assert {"#SBATCH --time=20", "#SBATCH --mem=1024M", "#SBATCH --comment='it is $(mine)'"} < set(script.splitlines())
    assert not project.store.exists()
    project.launch()
    env = project.events("start")[0]["env"]
    assert (env["FROM_SETUP"], env["FROM_PREFIX"], env["SLURMD_NODENAME"]) == (os.environ["HOME"], "yes", "n2")


def test_a_failing_setup_line_starts_no_run_and_is_named(project):
    project.toy("resources: {time: 5m}\nexecutor: {kind: slurm, setup: ['true', module load absent]}")
    assert "setup line 2 failed" in project.launch(status=1).stderr
    assert not project.events("start")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("executor.partition=absent", "invalid partition"),
        ("resources.gpus=5", "not available"),
        ("executor.options.array=3", "sweep sets this option"),
    ],
)
def test_plan_refuses_what_the_cluster_would(project, override, message):
    project.toy("resources: {time: 5m}")
    for verb in ("plan", "launch"):
        assert message in project.sweep(verb, override, status=2).stderr
    assert not project.store.exists()


def test_without_sbatch_the_message_says_so(project):
    project.toy("resources: {time: 5m}")
    assert "sbatch is not on PATH" in project.launch(env={"PATH": "/nowhere"}, status=2).stderr


def test_two_nodes_train_as_one_process_does_and_stop_together(project, cluster):
    project.write(
        "sweep.yaml", LLAMA.replace("1500", "300").replace("bits: 4", "bits: 16").replace("cpus: 8", "cpus: 1")
    )
    launch = project.background("resources.nodes=2")
    until(lambda: has_reported(project), 120)
    preempt(cluster)
    assert launch.wait(300) == 0
    logs = "".join(path.read_text() for path in project.store.glob("*/attempt-1/stdout*.log"))
    stops = re.findall(r"rank (\d) stopped at step (\d+)", logs)
    assert sorted(stops) == [("0", stops[0][1]), ("1", stops[0][1])]
    assert project.rows("resources.nodes=2")[0]["val_loss"] == pytest.approx(unbroken_loss(project), abs=2e-3)


def test_a_failed_rank_on_another_node_ends_the_attempt(project, cluster):
    project.write(
        "rank.py", "import os, runpy\nassert os.environ['RANK'] == '0', 'rank broke'\nrunpy.run_path('toy.py')"
    )
    project.toy(
        "resources: {nodes: 2, time: 5m}\n"
        "params: {hold_at: 1, trainer.launcher: torchrun, trainer.command: ['${python}', rank.py]}"
    )
    project.launch(status=1)
    assert project.status()[0]["reason"] == "exit code 1 on node 1: AssertionError: rank broke"
    until(lambda: not cluster.jobs())


def test_without_accounting(project, cluster):
    cluster.up("--no-accounting")
    project.toy("params: {hold_at: 1}\nresources: {time: 5m}")
    project.sweep("launch")
    project.await_starts(1)
    assert project.states() == ["running"]
    os.kill(project.worker_pids()[0], signal.SIGKILL)
    until(lambda: not cluster.jobs())
    (run,) = project.status()
    assert (run["state"], "no worker is left" in run["reason"]) == ("interrupted", True)
    cluster.wrap("squeue", "true")  # as it answers once it has forgotten the job
    assert project.sweep("status").stderr.count("sacct did not answer") == 1
    cluster.wrap("squeue", 'exec $REAL "$@"')
    project.release()
    project.launch()
    assert project.states() == ["done"]


def test_a_job_that_is_still_listed_after_its_worker_has_left_is_not_counted_on(project, cluster):
    project.toy(grid(1))
    project.extra += ["executor.setup=[\"trap 'sleep 300' EXIT\"]"]
    project.launch()
    until(lambda: any(project.store.glob("sweeps/*/*/jobs/*/*_result.pkl")))
    (lingering,) = cluster.jobs("R")
    project.sweep("launch", "x=1")
    until(lambda: project.states("x=1") == ["done"])
    assert lingering in cluster.jobs("R")
