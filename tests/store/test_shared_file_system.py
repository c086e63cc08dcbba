"""A store on a file system that is slow, cached by each client, or short of inodes."""

import json
import os
import random
import shutil
import signal
import subprocess
from contextlib import suppress

import pytest
from conftest import SWEEP, lacking, until

import sweep_tool
from sweep_tool.store.records import Claim, Ending, State
from sweep_tool.store.store import Store


def test_editing_only_the_sweep_file_makes_no_snapshot_and_changes_no_queued_run(project):
    project.toy("params: {hold_at: 1}\ntune: {x: {values: [3, 2, 1, 4], start: 3}}")
    launch = project.background()
    project.await_starts(1)
    project.toy("grid: {x: [7]}")
    project.release()
    assert launch.wait(60) == 0 and {event["config"]["x"] for event in project.events("start")} == {1, 2, 3, 4}
    project.launch()
    assert len(list(project.store.glob("snapshots/*"))) == 1 and not os.listdir(project.store / "active")


def test_plan_notices_that_there_are_no_hard_links(project, monkeypatch):
    def refuse(*_):
        raise PermissionError

    project.toy("")
    monkeypatch.setattr(os, "link", refuse)
    assert "without hard links" in project.look("plan")["warnings"][0]
    assert sorted(os.listdir(project.root)) == ["conf", "sweep.yaml", "toy.py"]


def test_a_run_that_seems_to_have_ended_is_still_found_among_many(project):
    project.toy(f"grid: {{x: {list(range(250))}}}\nparams: {{hold_at: 1}}\nexecutor: {{slots: 1}}")
    ids, store = list(sweep_tool.plan(project.file).run_id), Store(project.store)
    project.sweep("launch", "--detach")
    project.await_starts(1)
    os.kill(project.worker_pids()[0], signal.SIGKILL)
    for id in ids[1:]:  # as a worker of the first release would leave them, with no mark
        store.attempt(id, 1).claim(Claim("gone", 1))
        store.attempt(id, 1).end(Ending(State.INTERRUPTED if id == ids[99] else State.DONE, 1))
    project.release()
    (launch,) = store.launches("sweep")
    subprocess.run([SWEEP[0], "-m", "sweep_tool.sites.local.job", launch.path], check=True)
    until(lambda: launch.is_over())
    assert [event["run"] for event in project.events("end")] == [ids[0], ids[99]]


@pytest.fixture
def two_clients(project, tmp_path):
    """Runs a command as either of two hosts, each of which sees the project through a cache of its own."""
    if os.geteuid() or not (shutil.which("bindfs") and os.path.exists("/dev/fuse")):
        lacking("this needs root, bindfs and /dev/fuse")
    for name in ("a", "b", "mount"):
        (tmp_path / name).mkdir()
    caching = "attr_timeout=30,entry_timeout=30,negative_timeout=30"
    mounts = [subprocess.Popen(["bindfs", "-f", "-o", caching, project.root, tmp_path / host]) for host in "ab"]
    until(lambda: all(os.path.ismount(tmp_path / host) for host in "ab"))

    def start(host, *words):
        script = 'hostname "host-$0"; mount --bind "$0" mount; cd mount; exec "$@"'
        command = ["unshare", "-m", "-u", "sh", "-ec", script, host, *SWEEP, *words]
        project.started.append(subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE))
        return project.started[-1]

    yield start
    project.close()
    for mount in mounts:
        mount.terminate()
        mount.wait()


@pytest.mark.root
def test_two_caching_clients_and_kills_lose_and_repeat_nothing(project, two_clients, tmp_path):
    events, generator = tmp_path / "events", random.Random(0)
    project.toy(
        f"params: {{delay: 0.3, steps: 2, trainer.env.EVENTS: {events}}}\ngrid: {{x: {list(range(20))}}}\n"
        "executor: {slots: 2, lease: 4s, stop_after_failures: 0}"
    )

    def starts():
        return events.read_text().count('"start"') if events.exists() else 0

    for _ in range(3):
        goal = starts() + 4
        for host in "ab":
            two_clients(host, "launch", "sweep.yaml")
        until(lambda goal=goal: starts() >= goal, 120)
        with suppress(IndexError, ProcessLookupError):
            os.kill(generator.choice(project.worker_pids()), signal.SIGKILL)
    until(lambda: two_clients("a", "launch", "sweep.yaml").wait() == 0 and project.states() == ["done"] * 20, 240)
    assert [row["loss"] for row in project.rows()] == [x + 0.5 for x in range(20)]
    endings = [json.loads(path.read_text())["state"] for path in project.store.glob("*/attempt-*/end.json")]
    assert endings.count("done") == 20 and "overlap" not in events.read_text()
