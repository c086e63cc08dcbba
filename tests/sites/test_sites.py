"""The rules of other sites, on the real cluster where it can be set up so."""

import os
import re

import pytest
from conftest import until

from sweep_tool.sites.slurm import scheduler

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("on_slurm")]


@pytest.fixture
def short_qos(cluster):
    cluster("sacctmgr -i add qos short MaxWall=00:10:00 Flags=DenyOnLimit PreemptMode=cancel")
    cluster("sacctmgr -i modify user root set qos+=short")
    yield
    cluster.clear()
    cluster("sacctmgr -i modify user root set qos-=short")
    cluster("sacctmgr -i delete qos short")


def test_a_limit_on_time_is_not_taken_for_one_on_jobs(project, cluster, short_qos):
    project.toy("grid: {resources.time: [20m, 5m]}\nderive: {x: 1 if resources.time == '5m' else 2}")
    project.extra.append("executor.qos=short")
    assert "QOSMaxWallDurationPerJobLimit" in project.sweep("plan", status=2).stderr
    cluster.wrap("sbatch", '[ $1 = --test-only ] || exec $REAL "$@"')  # as a site whose limits only a real job meets
    assert "20 minutes on 1 x (1 cores, 0 GPUs), so their runs will not start" in project.sweep("launch").stderr
    until(lambda: project.states()[1] == "done")


def test_under_preempt_qos_the_qos_says_whether_a_job_is_cancelled(cluster, short_qos):
    assert not scheduler.preemption_cancels("low", "short")
    cluster.wrap("scontrol", '$REAL "$@" | sed s,preempt/partition_prio,preempt/qos,')
    assert scheduler.preemption_cancels("low", "short") and not scheduler.preemption_cancels("low", "normal")


def test_a_cluster_that_the_environment_names_is_asked_from_any_shell(project, cluster):
    project.toy("executor: {kind: slurm, options: {hold: true}}")
    project.sweep("launch", env={"SLURM_CLUSTERS": "testbed"})
    for program in ("squeue", "scancel"):
        cluster.wrap(program, 'exec $REAL "$@"')
    assert project.status()[0]["reason"].startswith("pending in Slurm")
    assert "0 new jobs" in project.sweep("launch", env={"SBATCH_CLUSTERS": "testbed"}).stdout
    project.sweep("cancel")
    calls = [*cluster.calls("squeue"), *cluster.calls("scancel")]
    assert all(f"--user={os.getuid()} --clusters=testbed" in call for call in calls) and not cluster.jobs()


def test_no_wckey_is_sent_and_gres_can_be_avoided(project):
    project.toy("resources: {gpus: 2}\nexecutor: {kind: slurm, options: {gres: false}}")
    script = project.sweep("plan", "--script").stdout
    assert "--gpus-per-node=2" in script and "--gres=" not in script and "--wckey" not in script
    assert "--wckey=mine" in project.sweep("plan", "--script", "+executor.options.wckey=mine").stdout


def test_waiting_does_not_ask_squeue_at_every_look(project, cluster):
    project.toy("params: {delay: 15}")
    cluster.wrap("squeue", 'exec $REAL "$@"')
    project.launch()
    assert len(cluster.calls("squeue")) <= 4


def test_every_shape_gets_its_turn_under_a_limit_of_two_jobs(project, cluster):
    cluster.up("--max-submit", "2")
    project.toy("grid: {x: [0, 1, 2, 4]}\nderive: {resources.cpus: 1 + x % 4}\nresources: {time: 5m}")
    project.sweep("launch")
    until(lambda: project.states() == ["done"] * 4, 180)


def test_where_other_jobs_fill_the_limit_launch_says_so_or_waits(project, cluster):
    cluster.up("--max-submit", "1")
    other = cluster("sbatch --parsable --hold -o /dev/null --wrap true")
    project.toy("grid: {x: [1, 2]}\nderive: {resources.cpus: x}")
    assert "add --wait" in project.sweep("launch", status=2).stderr
    launch = project.background()
    assert any("waiting for room" in line for line in launch.stdout)
    latest = max(project.store.glob("sweeps/*/*/jobs"))
    refused = [path for path in latest.glob("*/*") if re.search("[0-9a-f]{32}", path.name)]
    for path in refused:
        os.utime(path, (0, 0))  # as after a long wait, in which they must not pile up
    cluster(f"scancel {other}")
    assert launch.wait(180) == 0 and project.states() == ["done"] * 2
    assert refused and not any(path.exists() for path in refused)


def test_three_shapes_finish_unattended_under_a_limit_of_one_job(project, cluster):
    cluster.up("--max-submit", "1")
    project.toy(
        """
        zip: {x: [1, 2, 3], resources.cpus: [4, 1, 2], resources.gpus: [0, 2, 1], resources.time: [2m, 3m, 9m]}
        """
    )
    assert "you may have only one job" in project.sweep("launch").stderr
    until(lambda: project.states() == ["done"] * 3, 180)
    seen = {event["config"]["x"]: event["env"]["CUDA_VISIBLE_DEVICES"] for event in project.events("start")}
    assert [len(re.findall(r"\w+", seen[x])) for x in (1, 2, 3)] == [0, 2, 1]


def test_a_federations_revoked_copy_is_no_job(cluster):
    cluster.wrap("squeue", "echo '7|name|RUNNING|None'; echo '7|name|REVOKED|None'")
    assert [job.state for job in scheduler.queue(["name"], [scheduler.Whose(0)])] == ["RUNNING"]
