"""Made-up runs with whole curves, for the tests of forecasts, stopping and messages."""

import json
import time

from reports import record

from sweep_tool.store.records import Claim
from sweep_tool.store.store import Store

STEPS = 1000


def final_loss(params):
    return 1.7 + 400 / params["n_params"] ** 0.34 + 400 / params["tokens"] ** 0.28


def reports(final, until=STEPS, jump_at=STEPS, jump=0.0):
    curve = ((step, final * (step / STEPS) ** -0.08) for step in range(10, until + 1, 10))
    return [{"step": step, "loss": loss * (1 + jump * (step > jump_at))} for step, loss in curve]


def finish(project, keep=lambda params: True):
    """End the runs that `keep` picks, and return the others."""
    runs = project.look("plan")["runs"]
    for run in runs:
        if keep(run["params"]):
            record(Store(project.store), run, reports(final_loss(run["params"])))
    return [run for run in runs if not keep(run["params"])]


def set_running(project, run, lines):
    """Its worker is on another host, and has just given its heartbeat."""
    store, worker = Store(project.store), "elsewhere-99999999-0"
    attempt = store.attempt(run["id"], 1)
    attempt.claim(Claim(worker, 600, started=time.time() - 600))
    (project.store / "workers").mkdir(exist_ok=True)
    (project.store / "workers" / f"{worker}.json").touch()
    attempt.file("metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))


# Its loss ends at `final`. It waits at step `hold_at`
# for `patience` seconds, which stands for the rest of a long run.
TRAINER = """
import json, os, signal, sys, time
config = json.load(open(os.environ["SWEEP_CONFIG"]))
saved = os.path.join(os.environ["SWEEP_RUN_DIR"], "step")
def leave(*_):
    open(saved, "w").write(str(step))
    sys.exit(0)
signal.signal(signal.SIGTERM, leave)
start = int(open(saved).read()) if os.path.exists(saved) else 0
first, last = config.get("nan", [0, 0])
for step in range(start + 1, 101):
    loss = config.get("final", 2) * (step / 100) ** -0.08
    with open(os.environ["SWEEP_METRICS"], "a") as file:
        print(json.dumps({"step": step, "loss": float("nan") if first <= step <= last else loss}), file=file)
    if step == config.get("hold_at"):
        time.sleep(config.get("patience", 100))
"""
HEAD = 'trainer: {command: ["${python}", -S, train.py], flags: none, volatile: [patience, hold_at]}\nmetric: loss\n'


def write_sweep(project, text):
    project.write("train.py", TRAINER)
    project.write("sweep.yaml", HEAD + text)
