"""The tool's own overhead, beside yardsticks. Name parts to run only those: plan run submit read help log."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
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
    print(
        f"plan: {ours / 10:.2f} ms a run against Hydra's {theirs * 10:.0f} ms: {theirs * 100 / ours:.0f}x (target 100x)"
    )


def run():
    ours, _ = measure(SWEEP, "launch", write("noop.yaml", grid={"x": list(range(500))}, executor={"slots": 2}))
    theirs, _ = measure("sh", "-c", f"seq 500 | xargs -P2 -n1 {sys.executable} -c pass")
    print(f"500 no-op runs: {ours:.1f} s against xargs' {theirs:.1f} s: {ours / theirs:.2f}x (target at most 2.5x)")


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
    print(f"submit 1,000: {ours:.2f} s against {theirs:.1f} s of sbatch calls: {theirs / ours:.1f}x (target 10x)")


def read():
    """After a launch of one run, all are written straight into the store, as a worker would leave them."""
    figures = {}
    for count in (10, 10_000, 100_000):
        env = os.environ | {"SWEEP_STORE": f"store{count}"}
        grid = {
            "x": list(range(10)),
            "y": list(range(max(1, count // 1000))),
            "lr": [n / 1000 for n in range(min(100, count // 10))],
        }
        reports = {"command": ["sh", "-c", """echo '{"val_loss": 2}' > $SWEEP_METRICS"""]}
        file = write(f"finished{count}.yaml", trainer=reports, grid=grid, metric="val_loss")
        measure(SWEEP, "launch", file, "--limit", 1, env=env)
        planned = subprocess.run([SWEEP, "plan", file, "--json"], env=env, capture_output=True, check=True).stdout
        for number, each in enumerate(json.loads(planned)["runs"]):
            ending = Ending(
                State.DONE, 1, None, 0, time.time(), 1.5, 0, ["0" * 12], {"val_loss": [2 + 1 / (number + 1), 100]}, 100
            )
            Path(f"store{count}", each["id"]).mkdir(exist_ok=True)
            Path(f"store{count}", each["id"], "result.json").write_text(json.dumps(vars(ending)))
        del planned
        figures["status after a launch", count] = measure(SWEEP, "status", file, env=env)
        Path(file).write_text(Path(file).read_text() + "\n")
        figures["status after an edit", count] = measure(SWEEP, "status", file, env=env)
        for verb in ("plan", "status", "results"):
            figures[verb, count] = measure(
                SWEEP, verb, file, env=env, repeats=1 if verb == "plan" or count > 10_000 else 9
            )
        if count == 10_000:
            reader = READER.replace("STORE", f"store{count}")
            yardstick = (
                measure(sys.executable, "-c", reader, repeats=9)[0]
                - measure(sys.executable, "-c", "import json", repeats=9)[0]
            )
        shutil.rmtree(f"store{count}")
    for verb in ("status", "results", "status after a launch", "status after an edit"):
        extra = figures[verb, 10_000][0] - figures[verb, 10][0]
        print(f"{verb} of 10,000: +{extra:.2f} s; reading them {yardstick:.2f} s: {extra / yardstick:.1f}x (target 2x)")
    for verb in ("plan", "status", "results", "status after an edit"):
        (small, light), (large, heavy) = figures[verb, 10_000], figures[verb, 100_000]
        print(f"{verb} of 100,000: {large:.1f} s ({large / small:.1f}x), {heavy:.0f} MB ({heavy / light:.1f}x)")


def help():
    ours, theirs = measure(SWEEP, "--help", repeats=9)[0], measure(sys.executable, "-c", "import hydra", repeats=9)[0]
    print(f"--help: {ours:.2f} s against {theirs:.2f} s to import hydra: {ours / theirs:.2f}x (target at most 1x)")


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
    print(f"a worker whose trainer prints 2.1 GB: {peak / 1e6:.0f} MB (target under 100 MB)")


for part in (plan, run, submit, read, help, log):
    if part.__name__ in (sys.argv[1:] or [part.__name__]):
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            part()
            time.sleep(1)  # for the last worker to leave the folder
