"""Calls to the store, each of which may cost a millisecond on a network file system. It needs strace."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sweep_tool.store.records import Claim, Ending, State
from sweep_tool.store.store import Store

TRACE = ["strace", "-f", "-qq", "-ttt", "-y", "--seccomp-bpf", "-e", "trace=%file,getdents64", "-o"]
SWEEP = [sys.executable, "-m", "sweep_tool"]


class Project:
    def __init__(self, root, **sweep):
        self.root = Path(tempfile.mkdtemp(dir=root))
        self.store = Store(self.root / "runs")
        (self.root / "conf").mkdir()
        self.write(**sweep)

    def write(self, **sweep):
        (self.root / "s.yaml").write_text(json.dumps({"trainer": {"command": ["true"]}, **sweep}))

    def run(self, *words, under=()):
        return subprocess.run([*under, *SWEEP, *words], cwd=self.root, check=True, capture_output=True).stdout

    def calls(self, *words, opens_only=False):
        self.run(*words, under=[*TRACE, self.root / "trace.log"])
        return self.count(opens_only=opens_only)

    def count(self, *, opens_only=False):
        lines = (self.root / "trace.log").read_text().splitlines()
        return sum(str(self.store.path) in line and (not opens_only or "openat(" in line) for line in lines)

    def finish(self, runs, loss=lambda params: 1.0):
        for run in runs:
            attempt = self.store.attempt(run["id"], 1)
            attempt.claim(Claim("nobody", 1))
            attempt.file("metrics.jsonl").write_text('{"step": 1, "loss": 1}\n')
            attempt.end(Ending(State.DONE, 1, metrics={"loss": [loss(run["params"]), 1]}, receipts=[]))

    def planned(self):
        return json.loads(self.run("plan", "s.yaml", "--json"))["runs"]

    def inodes(self, folder=""):
        return sum(1 for _ in (self.store.path / folder).rglob("*"))


def budget(root):
    opens = []
    for sections in ({}, {"budget": {"gpu_hours": 1000}}):
        project = Project(root, grid={"x": list(range(200))}, **sections)
        opens.append(project.calls("launch", "s.yaml", opens_only=True))
    print(f"200 runs with budget.gpu_hours: {opens[1]:,} opens, {opens[1] / opens[0]:.2f}x those without")
    print(f"inodes for each finished run: {(project.inodes() - project.inodes('snapshots')) / 200:.1f}")


def slurm_job(root):
    if not os.environ.get("SLURM_CONF"):
        print("one Slurm job: skipped, since SLURM_CONF names no test cluster")
        return
    for count in (1000, 10_000):
        executor = {"kind": "slurm", "max_running": 1, "options": {"hold": True}}
        project = Project(root, grid={"x": list(range(count))}, executor=executor, resources={"time": "10m"})
        runs = project.planned()
        project.run("launch", "s.yaml", "-y")
        project.finish(runs[: count // 2])
        (script,) = project.store.path.glob("sweeps/s/*/jobs/*/*_submission.sh")
        job = script.name.partition("_")[0]
        # The held job's work is done here, where it can be traced.
        code = f"from sweep_tool.executors.entry import work; work('slurm', {str(script.parent)!r})"
        subprocess.run(
            [*TRACE, project.root / "trace.log", sys.executable, "-c", code], env=os.environ | {"SLURM_JOB_ID": job}
        )
        project.store.launches("s")[0].close()
        project.run("cancel", "s.yaml")
        print(f"one Slurm job among {count:,} runs, half done: {project.count(opens_only=True)} opens")


def waiting_worker(root):
    project = Project(root, trainer={"command": ["sleep", "${seconds}"], "args": {}}, params={"seconds": 0})
    project.run("launch", "s.yaml")
    (launch,) = project.store.launches("s")
    for number in range(100):
        shutil.copytree(launch.path, launch.path.with_name(f"20200101-000000-{number:03}-aaaa"))
    project.calls("launch", "s.yaml", "--detach", "seconds=40")
    lines = (project.root / "trace.log").read_text().splitlines()
    began = next(float(line.split()[1]) for line in lines if "execve(" in line and '"sleep", "40"' in line)
    waiting = [line for line in lines if str(project.store.path) in line and 5 < float(line.split()[1]) - began < 35]
    print(f"a waiting worker after 100 launches: {len(waiting) / 30:.1f} calls a second")


def finished_runs(root):
    tuned = {"grid": {"x": list(range(3334))}, "tune": {"y": {"start": 1, "factor": 2}}}
    for title, sweep in {"a grid": {"grid": {"x": list(range(10_000))}}, "tune": tuned}.items():
        project = Project(root, metric="loss", **sweep)
        runs = project.planned()
        project.finish(runs[1:], loss=lambda params: abs(params.get("y", 1) - 1))
        project.write(metric="loss", trainer={"command": ["true"], "metrics": {"dicts": True}}, **sweep)
        subprocess.run([*SWEEP, "launch", "s.yaml"], cwd=project.root, capture_output=True)  # its one run fails
        project.run("report", "s.yaml")
        commands = {"plan": ["plan", "s.yaml"], "bare status": ["status"], "report": ["report", "s.yaml"]}
        shown = (f"{name} {project.calls(*words) / len(runs):.3f}" for name, words in commands.items())
        print(f"calls a run on 10,000 finished runs of {title}: {', '.join(shown)}")


def edited_sweep(root):
    project = Project(root, grid={"x": [1]})
    for number in range(1000):
        (project.root / f"module{number}.py").write_text("")
    project.run("launch", "s.yaml")
    before = project.inodes("snapshots")
    project.write(grid={"x": [1, 2]})
    project.run("launch", "s.yaml")
    print(f"a launch after editing the sweep file: {project.inodes('snapshots') - before} new inodes in snapshots")


def long_run(root):
    project = Project(root, metric="loss")
    (run,) = project.planned()
    project.finish([run])
    with project.store.attempt(run["id"], 1).file("metrics.jsonl").open("w") as file:
        file.writelines(f'{{"step": {step}, "loss": {1 / step}, "lr": 0.1}}\n' for step in range(1, 1_000_001))
    began = time.perf_counter()
    process = subprocess.Popen([*SWEEP, "report", "s.yaml"], cwd=project.root, stdout=subprocess.DEVNULL)
    megabytes = os.wait4(process.pid, 0)[2].ru_maxrss / 1024
    print(f"report on 1M metric lines: {time.perf_counter() - began:.1f} s, {megabytes:.0f} MB")


if not shutil.which("strace"):
    sys.exit(print("skipped: strace is not on PATH"))
with tempfile.TemporaryDirectory() as folder:
    for measure in (budget, slurm_job, waiting_worker, finished_runs, edited_sweep, long_run):
        if measure.__name__ in (sys.argv[1:] or [measure.__name__]):
            measure(folder)
