"""The tool's own overhead, beside yardsticks. Name parts to run only those: plan run submit read help log."""

import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import psutil

from sweep_tool.store.records import Ending, State

SWEEP = str(Path(sys.executable).with_name("sweep"))
GROUPS = "abcd"
READER = """
import json, os
for id in os.listdir("STORE"):
    if len(id) == 16:
        json.load(open(f"STORE/{id}/result.json"))
"""


def measure(*words, repeats=1, **options):
    """The median seconds, and the peak megabytes."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, words)), stdout=subprocess.DEVNULL, **options)
        _, status, usage = os.wait4(process.pid, 0)
        times.append(time.perf_counter() - start)
        assert status == 0, words
    return sorted(times)[repeats // 2], usage.ru_maxrss / 1024


def write(name, **sweep):
    Path(name).write_text(json.dumps({"trainer": {"command": [sys.executable, "-c", "pass"]}, **sweep}))
    return name


def plan():
    for group, number in itertools.product(GROUPS, range(10)):
        Path("conf", group).mkdir(parents=True, exist_ok=True)
        Path("conf", group, f"o{number}.yaml").write_text(
            f"size: {number}\nname: {group}${{.size}}\nnested: {{x: 1}}\n"
        )
    ours, _ = measure(
        SWEEP, "plan", write("groups.yaml", grid={group: [f"o{n}" for n in range(10)] for group in GROUPS})
    )
    Path("conf/config.yaml").write_text(json.dumps({"defaults": [{group: "o0"} for group in GROUPS]}))
    Path("app.py").write_text("import hydra\nhydra.main('conf', 'config', '1.3')(lambda config: None)()")
    theirs, _ = measure(sys.executable, "app.py", "--multirun", "a=glob(*)", "b=glob(*)")
    print(f"plan: {ours / 10:.2f} ms a run against Hydra's {theirs * 10:.0f} ms: {theirs * 100 / ours:.0f}x")


def run():
    ours, _ = measure(SWEEP, "launch", write("noop.yaml", grid={"x": list(range(500))}, executor={"slots": 2}))
    theirs, _ = measure("sh", "-c", f"seq 500 | xargs -P2 -n1 {sys.executable} -c pass")
    print(f"500 no-op runs: {ours:.1f} s against xargs' {theirs:.1f} s: {ours / theirs:.2f}x")


def submit():
    testbed = os.environ.get("SWEEP_TESTBED")
    if not testbed:
        print("submit: skipped, as SWEEP_TESTBED names no test cluster")
        return
    script = Path(__file__).parents[1] / "tests/slurm-testbed"
    subprocess.run([script, "up", testbed, "--max-array-size", "1001"], check=True, capture_output=True)
    env = os.environ | {"SLURM_CONF": f"{testbed}/etc/slurm.conf"}
    held = {"executor": {"kind": "slurm", "options": {"hold": True}}, "resources": {"time": "1m", "gpus": 0}}
    ours, _ = measure(SWEEP, "launch", write("many.yaml", grid={"x": list(range(1000))}, **held), env=env)
    measure(SWEEP, "cancel", "many.yaml", env=env)
    theirs, _ = measure("sh", "-c", "for i in $(seq 1000); do sbatch -H -J yardstick --wrap true; done", env=env)
    subprocess.run(["scancel", "--name=yardstick"], env=env, check=True)
    print(f"submit 1,000: {ours:.2f} s against {theirs:.1f} s of sbatch calls: {theirs / ours:.1f}x")


class Finished:
    """After a launch of one run, all are written straight into the store, as a worker would leave them."""

    def __init__(self, count):
        self.store = Path(f"store{count}")
        self.env = os.environ | {"SWEEP_STORE": str(self.store)}
        rates = [n / 1000 for n in range(min(100, count // 10))]
        grid = {"x": list(range(10)), "y": list(range(max(1, count // 1000))), "lr": rates}
        reports = {"command": ["sh", "-c", """echo '{"val_loss": 2}' > $SWEEP_METRICS"""]}
        self.file = Path(write(f"finished{count}.yaml", trainer=reports, grid=grid, metric="val_loss"))
        measure(SWEEP, "launch", self.file, "--limit", 1, env=self.env)
        planned = subprocess.run([SWEEP, "plan", self.file, "--json"], env=self.env, capture_output=True, check=True)
        real = Ending(**json.loads(next(self.store.glob("*/result.json")).read_text()))
        for number, each in enumerate(json.loads(planned.stdout)["runs"]):
            metrics = {"val_loss": [2 + 1 / (number + 1), 100]}
            ending = Ending(State.DONE, 1, None, 0, time.time(), 1.5, 0, ["0" * 12], metrics, 100)
            ending = replace(ending, receipts=real.receipts, inherited=[], sources=real.sources, read_for=real.read_for)
            (self.store / each["id"]).mkdir(exist_ok=True)
            (self.store / each["id"] / "result.json").write_text(json.dumps(vars(ending)))

    def edit(self, change):
        sweep = json.loads(self.file.read_text())
        change(sweep)
        self.file.write_text(json.dumps(sweep))

    def measure(self, work):
        if work == "reading":
            return measure(sys.executable, "-c", READER.replace("STORE", str(self.store)))
        if work == "status after a launch":  # which leaves the index with its points, but none of its runs
            for index in self.store.glob("index/*.finished.json"):
                index.unlink()
        if work == "status after an edit of fit":
            self.edit(lambda sweep: sweep.update(fit={"delta": random.random()}))
        if work == "status after an edit of the grid":
            self.edit(lambda sweep: sweep["grid"]["x"].append(sweep["grid"]["x"].pop(0)))
        return measure(SWEEP, work.split()[0], self.file, env=self.env)


def read():
    tiny, small = Finished(10), Finished(10_000)
    edits = ["status after an edit of fit", "status after an edit of the grid"]
    extras = {work: [] for work in ("reading", "status after a launch", "status", "results", *edits)}
    for _ in range(15):  # in turns, since a machine's speed drifts
        for work, seconds in extras.items():
            seconds.append(small.measure(work)[0] - tiny.measure(work)[0])
    reading = statistics.median(extras.pop("reading"))
    for work, seconds in extras.items():
        extra = statistics.median(seconds)
        print(f"{work} of 10,000: +{extra:.2f} s; reading them {reading:.2f} s: {extra / reading:.1f}x")
    # First, as a child's peak is never below this process's own, which writing the large store raises.
    light = {work: small.measure(work)[1] for work in ("plan", edits[1], "status", "results")}
    large = Finished(100_000)
    for work in light:
        pairs = [(small.measure(work)[0], *large.measure(work)) for _ in range(3)]
        quick, slow, heavy = map(statistics.median, zip(*pairs, strict=True))
        print(f"{work} of 100,000: {slow:.1f} s ({slow / quick:.1f}x), {heavy:.0f} MB ({heavy / light[work]:.1f}x)")


def help():
    ours, theirs = measure(SWEEP, "--help", repeats=9)[0], measure(sys.executable, "-c", "import hydra", repeats=9)[0]
    print(f"--help: {ours:.2f} s against {theirs:.2f} s to import hydra: {ours / theirs:.2f}x")


def log():
    command = ["sh", "-c", "yes $(printf %0200d 0) | head -c 1500M; head -c 600M /dev/zero; echo; echo loss 2.5"]
    file = write(
        "loud.yaml", trainer={"command": command, "metrics": {"patterns": [r"loss (?P<loss>\S+)"]}}, metric="loss"
    )
    launch, peak = subprocess.Popen([SWEEP, "launch", file], stdout=subprocess.DEVNULL), 0
    while launch.poll() is None:
        for path in Path("runs/workers").glob("*.json"):
            peak = max(peak, psutil.Process(int(path.name.split("-")[1])).memory_info().rss)
        time.sleep(0.05)
    assert launch.returncode == 0
    print(f"a worker whose trainer prints 2.1 GB: {peak / 1e6:.0f} MB")


for part in (plan, run, submit, read, help, log):
    if part.__name__ in (sys.argv[1:] or [part.__name__]):
        with tempfile.TemporaryDirectory() as folder:
            project = Path(folder, "work", "project")  # each attempt links all that lies up to two folders above it
            project.mkdir(parents=True)
            os.chdir(project)
            part()
            time.sleep(1)  # for the last worker to leave the folder
