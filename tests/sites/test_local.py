"""Real processes and signals on one machine."""

import os
import signal
import subprocess

import pytest
from conftest import Project, is_running, until

import sweep_tool
from sweep_tool.run.lease import Health, health
from sweep_tool.run.metrics.paths import HOOK
from sweep_tool.store.store import Store
from sweep_tool.store.workers import WorkerRecord

pytestmark = pytest.mark.slow


def test_extending_a_grid_runs_only_the_new_cells(project):
    project.toy("grid: {x: [1, 2, 3], lr: [0.001, 0.01]}")
    project.launch()
    project.toy("grid: {lr: [1e-2, 1e-3, 1e-1], x: [3, 2, 1]}")
    assert "3 new, unlike the nearest finished run in lr (" in project.sweep("plan").stdout
    project.launch()
    assert [event["config"]["lr"] for event in project.events("start")[6:]] == [0.1] * 3


def test_other_runs_are_noted_and_included_on_request(project):
    project.toy("grid: {x: [1, 2]}")
    project.launch()
    assert "1 other run" in project.sweep("results", "x=1").stderr
    assert [row["x"] for row in project.rows("x=1", "--all")] == [1, 2]
    assert [row["x"] for row in project.rows("--where", "loss > 2.5")] == [2]
    assert "did you mean 'loss'" in project.sweep("results", "--where", "los > 1", status=2).stderr


def test_limit_and_where_narrow_a_launch(project):
    project.toy("grid: {x: [1, 2, 3, 4]}")
    project.launch("--where", "x > 1", "--limit", "2")
    assert project.states() == ["new", "done", "done", "new"]


def test_each_run_is_alone_on_one_of_the_named_gpus(project):
    project.toy("grid: {x: [1, 2, 3, 4, 5, 6, 7, 8]}\nparams: {hold_at: 1}\nresources: {gpus: 1}\nexecutor: {slots: 8}")
    launch = project.background(env={"CUDA_VISIBLE_DEVICES": "102,103,105,107"})
    first = project.await_starts(4)
    assert sorted(event["env"]["CUDA_VISIBLE_DEVICES"] for event in first) == ["102", "103", "105", "107"]
    assert project.states().count("running") == 4
    project.release()
    assert launch.wait(60) == 0
    assert project.most_at_once() == 4


def test_small_runs_share_a_gpu(project):
    project.toy("grid: {x: [1, 2, 3, 4, 5]}\nparams: {hold_at: 1}\nresources: {gpus: 0.25}\nexecutor: {slots: 8}")
    project.background(env={"CUDA_VISIBLE_DEVICES": "111"})
    assert {event["env"]["CUDA_VISIBLE_DEVICES"] for event in project.await_starts(4)} == {"111"}
    assert project.states() == ["running"] * 4 + ["queued"]


def test_two_sweeps_take_turns_on_a_gpu(project, tmp_path):
    other = Project(tmp_path / "other")
    for each in (project, other):
        each.toy("params: {hold_at: 1}")
    project.background(env={"CUDA_VISIBLE_DEVICES": "112"})
    project.await_starts(1)
    other.release()
    second = other.background(env={"CUDA_VISIBLE_DEVICES": "112"})
    until(other.worker_pids)
    assert other.states() == ["queued"]
    project.release()
    assert second.wait(60) == 0
    assert other.events("start")[0]["time"] > project.events("end")[0]["time"]


def test_what_cannot_run_here_is_refused(project):
    project.toy("resources: {gpus: 1}\nparams: {trainer.command: [python, absent.py]}")
    message = project.launch(status=2).stderr
    assert "this machine offers 0" in message
    assert "absent.py does not exist" in message
    assert not project.store.exists()


def test_a_freed_slot_refills_while_a_long_run_goes_on(project):
    project.toy("grid: {x: [0, 1, 2, 3, 4, 5]}\nderive: {hold_at: 1 if x == 0 else None}\nexecutor: {slots: 2}")
    project.background(env={"OMP_NUM_THREADS": "64"})
    until(lambda: len(project.events("end")) == 5)
    assert project.most_at_once() == 2
    assert {event["env"]["OMP_NUM_THREADS"] for event in project.events("start")} == {"1"}


@pytest.mark.parametrize("exit_on_term", [143, 0])
def test_ctrl_c_waits_for_a_slow_checkpoint_and_the_same_command_resumes(project, exit_on_term):
    project.toy(
        f"grid: {{x: [1, 2]}}\nexecutor: {{slots: 1}}\n"
        f"params: {{steps: 100, hold_at: 40, save_delay: 2, exit_on_term: {exit_on_term}}}"
    )
    launch = project.background()
    until(lambda: any(path.read_text().count("\n") == 39 for path in project.store.glob("*/*/metrics.jsonl")))
    os.killpg(launch.pid, signal.SIGINT)
    assert launch.wait(60) == 130
    assert "To resume: sweep launch sweep.yaml" in launch.stdout.read()
    assert project.states() == ["interrupted", "new"]
    project.release()
    project.launch()
    assert [event["step"] for event in project.events("start")] == [0, 40, 0]
    assert list(sweep_tool.curves(project.file, where="x == 1").step) == list(range(1, 101))


def test_a_trainer_that_ignores_the_signal_is_killed_after_its_grace(project):
    project.toy("params: {hold_at: 1, on_term: ignore, trainer.stop.grace: 1s}")
    project.sweep("launch", "--detach")
    (event,) = project.await_starts(1)
    project.sweep("cancel")
    assert project.states() == ["cancelled"]
    assert not is_running(event["pid"])


def test_a_trainer_under_a_shell_script_gets_its_signal_and_grace(project):
    project.write("run.sh", '"$1" toy.py\necho never')
    project.toy("params: {hold_at: 1, save_delay: 1, trainer.command: [sh, run.sh, '${python}']}")
    project.sweep("launch", "--detach")
    project.await_starts(1)
    project.sweep("cancel")
    assert len(project.events("saved")) == 1


def test_no_process_outlives_a_killed_worker(project):
    project.write("run.sh", 'setsid "$1" toy.py &\nenv -i sleep 1000 &\necho $! > "$EVENTS.child"\nwait')
    project.toy("params: {hold_at: 1, trainer.command: [sh, run.sh, '${python}']}")
    project.sweep("launch", "--detach")
    pids = [project.await_starts(1)[0]["pid"], int((project.root / "events.child").read_text())]
    os.kill(project.worker_pids()[0], signal.SIGKILL)
    until(lambda: not any(map(is_running, pids)), 10)
    until(lambda: "no worker is left" in project.sweep("status").stderr)
    assert project.states() == ["interrupted"]


def test_a_frozen_workers_trainer_ends_before_another_takes_over(project):
    project.toy("params: {hold_at: 1}\nexecutor: {lease: 3s}")
    launch = project.background()
    (first,) = project.await_starts(1)
    (worker,) = project.worker_pids()
    os.kill(worker, signal.SIGSTOP)
    try:
        until(lambda: not is_running(first["pid"]), 10)
        assert len(project.events("start")) == 1
        project.await_starts(2)
    finally:
        os.kill(worker, signal.SIGCONT)
    project.release()
    assert launch.wait(60) == 0
    assert [(run["state"], run["attempts"]) for run in project.status()] == [("done", 2)]


def test_runs_go_on_when_the_launching_shell_closes(project):
    project.toy("grid: {x: [1, 2, 3]}\nparams: {hold_at: 1}")
    launch = project.background()
    project.await_starts(1)
    os.killpg(launch.pid, signal.SIGHUP)
    project.release()
    until(lambda: project.states() == ["done"] * 3)


def test_launching_stops_when_the_first_runs_fail_alike(project):
    project.write("toy.py", "import absent_module")
    project.toy("grid: {x: {linear: [1, 50], n: 50}}\nexecutor: {slots: 1, stop_after_failures: 4}")
    done = project.launch(status=1)
    assert done.stdout.count("No module named 'absent_module'") == 1
    assert "4 runs failed" in done.stdout
    assert "the first 4 runs failed alike" in done.stderr
    assert project.states() == ["failed"] * 4 + ["new"] * 46


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ("{quiet: true}", "no metric: it never reported a number for loss"),
        ("{fail_at: 1, error: CUDA out of memory. Tried 2 GiB}", "out of memory: RuntimeError: CUDA out of memory"),
        ("{trainer.command: [sh, -c, 'kill -9 $$']}", "lost 3 times without progress"),
        ("{trainer.command: [sh, -c, 'kill -SEGV $$']}", "signal 11"),
    ],
)
def test_failures_have_reasons(project, params, reason):
    project.toy(f"params: {params}")
    project.launch(status=1)
    (run,) = project.status()
    assert (run["state"], run["reason"][: len(reason)]) == ("failed", reason)


def test_a_large_input_that_changes_while_queued_does_not_run_under_the_old_id(project):
    big = project.write("big.bin", "0" * (3 << 20))
    project.toy("grid: {x: [1, 2]}\nparams: {hold_at: 1, trainer.inputs: [big.bin]}\nexecutor: {slots: 1}")
    launch = project.background()
    project.await_starts(1)
    big.write_text("changed")
    project.release()
    assert launch.wait(60) == 1
    assert "big.bin has changed" in launch.stdout.read()
    assert len(project.events("start")) == 1


def test_a_silent_run_shows_its_silence_host_and_log(project):
    project.toy("params: {hold_at: 1}")
    project.sweep("launch", "--detach")
    project.await_starts(1)
    until(lambda: next(project.store.glob("*/attempt-1/stdout.log")).read_text())
    for path in project.store.glob("*/attempt-1/*"):
        os.utime(path, (0, path.stat().st_mtime - 600))
    shown = project.sweep("status").stdout
    assert "silent for 10m" in shown
    assert os.uname().nodename in shown
    assert "attempt-1/stdout.log" in shown


def test_an_attempts_script_runs_by_hand_without_touching_the_results(project):
    project.toy('params: {x: 1, text: "it\'s $(here)"}')
    project.launch(env={"MY_API_KEY": "s3cret-value", "WANDB_API_KEY": "s3cret-value"})
    subprocess.run([next(project.store.glob("*/attempt-1/command.sh"))], check=True, cwd="/")
    first, second = project.events("start")
    assert (first["argv"], first["env"]) == (second["argv"], second["env"])
    assert len(sweep_tool.curves(project.file)) == 1
    project.await_workers()
    files = [os.path.join(folder, name) for folder, _, names in os.walk(project.store) for name in names]
    assert not [path for path in files if b"s3cret-value" in open(path, "rb").read()]  # noqa: SIM115


def test_the_python_api(project):
    project.toy("params: {steps: 5000, loss_scale: 1e21}\ngrid: {x: [1, 2]}")
    assert list(sweep_tool.plan(project.file).state) == ["new", "new"]
    frame = sweep_tool.launch(project.file)
    assert list(frame.loss) == [1.0002, 2.0002]
    assert frame.loss_scale.dtype == float
    assert frame.equals(sweep_tool.results("sweep.yaml"))
    first, second = (sweep_tool.curves(project.file, ["x=1"]) for _ in range(2))
    assert len(first) == 5000
    assert first.equals(second)
    with pytest.raises(sweep_tool.SweepError, match="no such file"):
        sweep_tool.results("absent.yaml")


def test_cancel_names_the_command_that_resumes_runs_launched_with_overrides(project):
    project.toy("params: {x: 1, hold_at: 1}")
    project.sweep("launch", "--detach", "x=2")
    assert project.sweep("cancel").stdout.endswith("To go on with them: sweep launch sweep.yaml x=2 --retry\n")


def test_a_cancelled_run_is_retried_with_the_new_code_even_while_it_is_saving(project):
    project.toy("grid: {x: [1, 2, 3]}\nparams: {hold_at: 1, steps: 2, save_delay: 12}\nexecutor: {slots: 2}")
    project.sweep("launch", "--detach")
    project.await_starts(2)
    project.sweep("cancel", "--where", "x > 1")
    project.write("toy.py", (project.root / "toy.py").read_text().replace("loss=", "edited=1, loss="))
    launch = project.background("--retry")
    until(lambda: len(list(project.store.glob("sweeps/*/*/staffed"))) == 2)
    project.release()
    assert launch.wait(60) == 0
    assert [(row["state"], row.get("edited")) for row in project.rows()] == [("done", None), ("done", 1), ("done", 1)]


def test_a_pythonpath_in_the_project_points_into_the_snapshot(project):
    project.write("lib/module.py", "")
    project.toy("params: {trainer.env.PYTHONPATH: '${root}/lib', show: [PYTHONPATH]}")
    project.launch()
    hook, folder, *_ = project.events("start")[0]["env"]["PYTHONPATH"].split(os.pathsep)
    assert hook == str(HOOK)
    assert folder.startswith(str(project.store / "snapshots")) and os.listdir(folder) == ["module.py"]


def test_a_file_written_at_start_up_is_no_progress(project):
    project.toy("params: {trainer.command: [sh, -c, 'date > \"$SWEEP_RUN_DIR/settings\"; kill -9 $$']}")
    project.launch(status=1)
    assert project.status()[0]["attempts"] == 3


def test_a_trainers_full_disk_stops_the_launch_and_fails_nothing(project):
    project.toy("grid: {x: [1, 2]}\nparams: {fail_at: 1, error: No space left on device}\nexecutor: {slots: 1}")
    assert "free some space" in project.launch(status=1).stderr
    assert project.states() == ["interrupted", "new"]


def test_an_evicted_worker_is_not_taken_for_dead_until_two_leases_have_passed(tmp_path):
    store = Store(tmp_path)
    store.workers.register(WorkerRecord("elsewhere", "sweep", "pool", 10, 0))
    store.workers.evict("elsewhere")
    with pytest.raises(FileNotFoundError):
        store.workers.beat("elsewhere")
    assert [health(store, "elsewhere", 10, store.now() + later) for later in (0, 15, 21)] == list(Health)


def test_a_resumed_attempt_that_trains_nothing_is_not_done_with_the_earlier_loss(project):
    project.write(
        "once.sh",
        """
        mkdir "$SWEEP_RUN_DIR/began" || exit 0
        echo '{"step": 4, "loss": 1}' > "$SWEEP_METRICS"
        kill -9 $$
        """,
    )
    project.toy("params: {steps: 10, trainer.command: [sh, once.sh]}")
    assert "without a report, at step 4 of 10" in project.launch(status=1).stdout


def test_a_damaged_snapshot_runs_nothing_and_is_mended(project):
    project.toy("grid: {x: [1, 2]}\nparams: {hold_at: 1}\nexecutor: {slots: 1}")
    launch = project.background()
    project.await_starts(1)
    next(project.store.glob(f"snapshots/*/{project.root.parent.name}/{project.root.name}/toy.py")).write_text("")
    project.release()
    assert launch.wait(60) == 1
    assert "toy.py is damaged" in launch.stdout.read()
    project.launch()
    assert [row["loss"] for row in project.rows()] == [2, 3]
