"""Seeded faults against real processes. SWEEP_KILLS=1000 and SWEEP_CLUSTER_KILLS=50 make the long versions."""

import json
import os
import random
import signal
import stat
import subprocess
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest
from conftest import Project, is_running, lacking, until

from sweep_tool.run.attempt import guard

SWEEP = """
grid: {x: {linear: [1, COUNT], n: COUNT}}
params: {steps: 20, delay: DELAY, save_each: true, final: true}
resources: {time: 1m}
"""


def processes(project):
    """Everything that this project's launches started: all of it inherits a variable."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("FAULTS_OF") == str(project.root) and is_running(process.pid):
                found.append(process)
    return found


def check(project, count):
    """Every run is done exactly once with the right value, with no attempts overlapping and no process left."""
    assert [(row["state"], row["loss"]) for row in project.rows()] == [
        ("done", x + 1 / 20) for x in range(1, count + 1)
    ]
    assert project.events("overlap") == []
    starts = project.events("start")
    for run in project.status():
        endings = []
        for path in project.store.glob(f"{run['id']}/**/*.json"):
            with suppress(ValueError):
                endings += [json.loads(path.read_text())] * (path.name in ("end.json", "result.json"))
        done = {(ending["attempt"], ending["ended"]) for ending in endings if ending["state"] == "done"}
        assert [attempt for attempt, _ in done] == [run["attempts"]]
        assert max(event["time"] for event in starts if event["run"] == run["id"]) < done.pop()[1]
    until(lambda: not processes(project))


class Saboteur:
    def __init__(self, project, seed):
        self.project = project
        self.random = random.Random(seed)
        self.env = {"FAULTS_OF": str(project.root)}
        self.counts = Counter()
        self.frozen = []

    def launch(self):
        self.project.background(*self.random.choice([["--retry"], ["--retry"], ["--detach"]]), env=self.env)

    def send(self, pids, number, what):
        with suppress(IndexError, ProcessLookupError):
            os.kill(pid := self.random.choice(pids), number)
            self.counts[what] += 1
            return pid
        return None

    def named(self, word):
        pids = []
        for process in processes(self.project):
            with suppress(psutil.Error):
                pids += [process.pid] * (word in process.cmdline())
        return pids

    def damage(self):
        """Any file of ours, but not a running trainer's metrics nor both copies of a result, which is lost data."""
        files = [os.path.join(folder, name) for folder, _, names in os.walk(self.project.store) for name in names]
        path = self.random.choice(files or [""])
        folder, name = os.path.split(path)
        run = folder if name == "result.json" else os.path.dirname(folder)
        live = name == "metrics.jsonl" and not os.path.exists(f"{folder}/end.json")
        last_copy = name in ("end.json", "result.json") and (
            run in self.spoilt or not os.path.exists(f"{run}/result.json")
        )
        with suppress(OSError):
            if not (live or last_copy or os.path.islink(path) or folder.endswith("/work") or name[:1] == "."):
                os.truncate(path, self.random.choice([0, os.path.getsize(path) // 2]))
                self.spoilt |= {run} if name in ("end.json", "result.json") else set()
                self.counts["files torn"] += 1

    def strike(self):
        launchers = [process.pid for process in self.project.started if process.poll() is None]
        fault = self.random.choice(
            ["launcher", "worker", "trainer", "trainer", "trainer", "guard", "freeze", "launch", "damage"]
        )
        if not launchers or (fault == "launch" and len(launchers) < 3):
            self.launch()
        elif fault == "launcher":
            self.send(launchers, signal.SIGKILL, "launchers killed")
        elif fault == "worker":
            self.send(self.project.worker_pids(), signal.SIGKILL, "workers killed")
        elif fault in ("trainer", "guard"):
            self.send(
                self.named({"trainer": "toy.py", "guard": guard.__name__}[fault]),
                signal.SIGKILL,
                f"{fault}s killed",
            )
        elif fault == "freeze" and (pid := self.send(self.project.worker_pids(), signal.SIGSTOP, "workers frozen")):
            self.frozen.append((time.monotonic() + self.random.uniform(0, 5), pid))
        elif fault == "damage":
            self.damage()
        self.thaw(time.monotonic())

    def thaw(self, now):
        for entry in [entry for entry in self.frozen if entry[0] <= now]:
            self.frozen.remove(entry)
            with suppress(ProcessLookupError):
                os.kill(entry[1], signal.SIGCONT)

    def wreak(self, kills, count, pause):
        self.spoilt = set()
        while self.kills() < kills and len(list(self.project.store.glob("*/result.json"))) < count:
            self.strike()
            time.sleep(self.random.expovariate(1 / pause))
        self.thaw(float("inf"))

    def kills(self):
        return sum(count for what, count in self.counts.items() if what.endswith("killed"))


def rounds(make_project, wanted, count, delay, pause, executor):
    totals = Counter()
    for seed in range(int(os.environ.get("SWEEP_SEED", 0)), 10**6):
        project = make_project(seed)
        project.toy(SWEEP.replace("COUNT", str(count)).replace("DELAY", str(delay)) + f"executor: {executor}")
        saboteur = Saboteur(project, seed)
        try:
            saboteur.wreak(min(50, wanted), count, pause)
            for _ in range(5):  # a launch can join an earlier one that is failing on a torn snapshot
                if project.background("--retry", env=saboteur.env).wait(600) == 0 and set(project.states()) == {"done"}:
                    break
            check(project, count)
        finally:
            saboteur.thaw(float("inf"))
            project.close()
        totals += saboteur.counts + Counter(runs=count, launches=len(project.started))
        if (wanted := wanted - saboteur.kills()) <= 0:
            print(dict(totals))
            return


def test_the_saboteur_finds_each_kind_of_process(project):
    project.toy("params: {hold_at: 1}")
    saboteur = Saboteur(project, 0)
    project.background(env=saboteur.env)
    (trainer,) = project.await_starts(1)
    assert saboteur.named("toy.py") == [trainer["pid"]]
    (found,) = saboteur.named(guard.__name__)
    assert project.worker_pids() == [psutil.Process(found).ppid()]


@pytest.mark.slow
def test_kills_on_one_machine(tmp_path):
    kills = int(os.environ.get("SWEEP_KILLS", 30))
    rounds(lambda seed: Project(tmp_path / f"round {seed}"), kills, 30, 0.05, 0.12, "{slots: 4, lease: 2s}")


@pytest.mark.cluster
def test_kills_on_the_cluster(tmp_path, cluster):
    kills = int(os.environ.get("SWEEP_CLUSTER_KILLS", 8))
    executor = "{kind: slurm, time: 5m, max_running: 4, lease: 4s}"
    rounds(lambda seed: Project(tmp_path / f"round {seed}"), kills, 12, 0.1, 0.5, executor)


@pytest.fixture
def small_disk(project):
    project.store.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", project.store], capture_output=True
    ).returncode:
        lacking("mounting a small disk needs root")
    yield project.store / "filler"
    project.close()
    subprocess.run(["umount", "--lazy", project.store], check=True)


def fill(path):
    with suppress(OSError), path.open("wb", buffering=0) as file:
        while file.write(b"x" * 4096):
            pass


@pytest.mark.root
def test_a_full_disk_loses_no_run(project, small_disk):
    project.toy(SWEEP.replace("COUNT", "8").replace("DELAY", "0.05") + "executor: {slots: 2, lease: 2s}")
    env = {"FAULTS_OF": str(project.root)}
    launch = project.background(env=env)
    project.await_starts(3)
    fill(small_disk)
    assert launch.wait(120) == 1
    assert "Traceback" not in launch.stdout.read()
    assert "failed" not in project.states()
    assert "No space left" in project.launch(env=env, status=2).stderr
    small_disk.unlink()
    project.launch(env=env)
    check(project, 8)


@pytest.mark.parametrize("axis", ["grid: {x: [1, 2]}", "tune: {x: {values: [1, 2]}}"])
def test_a_launch_takes_over_from_an_open_one_whose_files_are_torn(project, axis):
    project.toy(axis + "\nparams: {hold_at: 1}\nexecutor: {slots: 1}")
    project.sweep("launch", "--detach")
    project.await_starts(1)
    for pid in project.worker_pids():
        os.kill(pid, signal.SIGKILL)
    for path in project.store.glob("sweeps/*/*/*"):
        if path.is_file() and path.name != "manifest.json":  # without which it would not count as a launch
            os.truncate(path, path.stat().st_size // 2)
    project.release()
    project.launch()
    assert project.states() == ["done", "done"]


def test_a_damaged_record_is_named_and_hides_no_other(project):
    project.toy("grid: {x: [1, 2, 3]}")
    project.launch()
    first, second, _ = (project.store / run["id"] for run in project.status())
    for path in (first / "result.json", second / "result.json", second / "attempt-1/end.json"):
        path.write_text('{"state": "do')
    notes = project.sweep("status").stderr
    assert f"{first}/result.json is damaged" in notes
    assert f"{second}/attempt-1/end.json is damaged" in notes
    assert [(row["state"], row["loss"]) for row in project.rows()] == [("done", 2), ("failed", 3), ("done", 4)]
    project.launch(status=1)
    assert len(project.events("start")) == 3


@pytest.mark.slow
@pytest.mark.parametrize("umask", [0o002, 0o077])
def test_the_store_respects_the_umask(project, umask):
    project.toy("tune: {x: {values: [1, 2, 3]}}")
    before = os.umask(umask)
    try:
        project.launch(env={})
    finally:
        os.umask(before)
    paths = [
        os.path.join(folder, name) for folder, folders, files in os.walk(project.store) for name in folders + files
    ]
    modes = {stat.S_IMODE(os.lstat(path).st_mode) for path in paths if not os.path.islink(path)}
    assert modes == {0o666 & ~umask, 0o777 & ~umask}


@pytest.mark.slow
def test_the_index_follows_the_files(project):
    project.write("conf/net/a.yaml", "width: 1")
    project.write("report.sh", 'echo "{\\"loss\\": $VALUE}" > "$SWEEP_METRICS"')
    project.write(
        "sweep.yaml", "trainer: {command: [sh, report.sh]}\nparams: {net: a}\ngrid: {x: {linear: [1, 500], n: 500}}"
    )
    project.launch("--limit", "2", env={"VALUE": "1"})
    assert list(project.store.glob("index/*.points.json"))
    rows = project.rows()
    assert project.rows() == rows
    project.await_workers()
    subprocess.run(["rm", "-r", project.store / rows[0]["run_id"]], check=True)
    assert project.states()[:2] == ["new", "done"]
    project.launch("--limit", "1", env={"VALUE": "2"})
    assert [row["loss"] for row in project.rows()[:2]] == [2, 1]
    parts = list(project.store.glob("index/*.json"))
    assert len(parts) >= 2
    for part in parts:
        part.write_text("torn")
        assert project.states().count("done") == 2
    project.write("conf/net/a.yaml", "width: 2")
    assert set(project.states()) == {"new"}


def test_only_an_edit_that_can_change_the_points_renews_the_index(project):
    def edited(old, new):
        project.file.write_text(project.file.read_text().replace(old, new))
        first = project.rows()[0]
        (index,) = project.store.glob("index/*.points.json")
        return first["run_id"], index.stat().st_mtime_ns

    project.toy("params: {final: 1}\ngrid: {x: {linear: [1, 500], n: 500}}\nfit: tied")
    project.launch("--limit", "1")
    before = edited("", "")
    assert edited("fit: tied", "fit: outer  # a comment\nstop: {behind: 1%}") == before
    ids = [before[0], edited("final: 1", "final: true")[0], edited("final: true", "final: '1'")[0]]
    assert len(set(ids)) == 3


@pytest.mark.slow
@pytest.mark.parametrize("source", ["params: {net: '${oc.env:NET}'}", "derive: {net: read('net.txt')}"])
def test_the_index_follows_variables_and_other_files(project, source):
    project.write("sweep.yaml", "trainer: {command: [sh, -c, ':']}\ngrid: {x: {linear: [1, 500], n: 500}}\n" + source)
    project.write("net.txt", "a")
    project.launch("--limit", "1", env={"NET": "a"})
    for net, state in (("a", "done"), ("b", "new"), ("a", "done")):
        project.write("net.txt", net)
        first = project.json("results", env={"NET": net})["rows"][0]
        assert (first["net"], first["state"]) == (net, state)
