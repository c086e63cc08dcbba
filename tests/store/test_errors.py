"""Only "not found" means absent. Errors are injected into each kind of call on the store, in real processes."""

import errno
import json
import os
import shlex
import subprocess
import time
from pathlib import Path

import pytest
from conftest import SWEEP, lacking, until

from sweep_tool.run.lease import health
from sweep_tool.store.store import Store
from sweep_tool.store.workers import WorkerRecord

CALLS = ["open", "os.stat", "os.listdir", "os.scandir", "os.link", "os.rename", "os.utime", "os.mkdir", "os.remove"]
NOT_JOBS = r"^(?!.*/jobs\b)"


def flaky(project, calls, pattern=NOT_JOBS, number=errno.ESTALE, share=1.0):
    log = str(project.root.parent / "struck")
    settings = {"store": str(project.store), "calls": calls, "pattern": pattern, "errno": number, "share": share}
    path = os.pathsep.join(filter(None, [str(Path(__file__).with_name("flaky")), os.environ.get("PYTHONPATH")]))
    return {"PYTHONPATH": path, "FLAKY": json.dumps(settings | {"log": log})}


def strikes(project):
    log = project.root.parent / "struck"
    return len(log.read_text().splitlines()) if log.exists() else 0


@pytest.mark.parametrize("number", [errno.ESTALE, errno.EIO])
def test_a_failed_read_of_a_heartbeat_is_no_sign_of_death(tmp_path, monkeypatch, number):
    store = Store(tmp_path)
    store.workers.register(WorkerRecord("elsewhere", "sweep", "pool", 10, 0))

    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(Path, "open", fail)
    with pytest.raises(OSError, match=os.strerror(number)):
        health(store, "elsewhere", 10, time.time(), since=0)


@pytest.mark.root
def test_a_worker_that_cannot_read_anothers_heartbeat_starts_no_second_attempt(project):
    if subprocess.run(["unshare", "--pid", "--fork", "true"], capture_output=True).returncode:
        lacking("a process namespace needs root")
    project.toy("params: {hold_at: 1}\nexecutor: {lease: 4s}")
    first = project.background()
    project.await_starts(1)
    (heartbeat,) = project.store.glob("workers/*.json")
    os.utime(next(project.store.glob("*/attempt-1/claim.json")), (0, 0))  # as if it had been training for long
    # In a process namespace of its own, as on another host, only the heartbeat shows that the first worker lives.
    elsewhere = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c"]
    launches = f"while :; do {shlex.join(SWEEP)} launch sweep.yaml; done"
    env = os.environ | flaky(project, ["open"], heartbeat.name, share=0.3)
    second = subprocess.Popen([*elsewhere, launches], env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    project.started.append(second)
    until(lambda: strikes(project) >= 20)
    assert len(list(project.store.glob("workers/*"))) > 1
    project.release()
    assert first.wait(60) == 0
    assert [(run["state"], run["attempts"]) for run in project.status()] == [("done", 1)]


@pytest.mark.slow
@pytest.mark.parametrize("call", CALLS)
def test_no_run_is_lost_repeated_or_overlapped_when_a_kind_of_call_fails_now_and_then(project, call):
    project.toy(
        "params: {steps: 3, delay: 0.1, save_each: true, final: true, x: 6}\n"
        "tune: {x: {values: [1, 2, 3, 4, 5, 6, 7, 8, 9]}}\nexecutor: {slots: 2, lease: 8s}"
    )
    share = 0.03 if call in ("open", "os.stat", "os.listdir", "os.scandir") else 0.15
    for _ in range(30):
        launches = [
            project.background("--retry", env=flaky(project, [call], share=share) | {"LD_LIBRARY_PATH": pool})
            for pool in ("/one", "/two")
        ]
        assert {launch.wait(120) for launch in launches} <= {0, 1, 2}
        assert not any("Traceback" in launch.stdout.read() for launch in launches)
        if any(row["best"] for row in project.rows()):
            break
    until(lambda: not project.worker_pids())
    assert strikes(project) > 0
    rows = project.rows()
    assert [(row["x"], row["state"], row.get("loss"), row["caveat"]) for row in rows] == [
        (x, "done", x + 1 / 3, "") for x in range(1, 7)
    ]
    assert project.events("overlap") == []
    assert sorted(event["run"] for event in project.events("end")) == sorted(row["run_id"] for row in rows)


@pytest.mark.slow
@pytest.mark.parametrize("number", [errno.EACCES, errno.EIO])
def test_an_unreadable_run_is_a_note_and_is_not_repeated(project, number):
    project.toy("grid: {x: [1, 2]}\nbudget: {runs: 9}")
    project.launch()
    hidden = project.status()[0]["id"]
    env = flaky(project, CALLS, hidden, number)
    for verb in ("status", "results", "plan", "clean"):
        assert os.strerror(number) in project.sweep(verb, env=env).stderr
    assert [row.get("loss") for row in project.json("results", env=env)["rows"]] == [None, 3]
    project.launch("--retry", "x=1,2,3", env=env, status=1)
    assert [event["config"]["x"] for event in project.events("start")][2:] == [3]
