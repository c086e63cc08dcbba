"""A trainer that does as it is told, and writes down what happened to it in the file $EVENTS."""

import fcntl
import json
import os
import signal
import sys
import time

config = json.load(open(os.environ["SWEEP_CONFIG"]))  # noqa: SIM115
folder = os.environ["SWEEP_RUN_DIR"]
checkpoint = os.path.join(folder, "step")
asked = []


def event(kind, **details):
    details.update(kind=kind, run=os.path.basename(os.path.dirname(folder)), time=time.time(), pid=os.getpid())
    with open(os.environ["EVENTS"], "a") as file:
        file.write(json.dumps(details) + "\n")


def save(step):
    with open(f"{checkpoint}.{os.getpid()}", "w") as file:
        file.write(str(step))
    os.replace(file.name, checkpoint)


def report(**values):
    with open(os.environ["SWEEP_METRICS"], "a") as file:
        file.write(json.dumps(values) + "\n")


try:  # held until this process ends
    fcntl.flock(os.open(os.path.dirname(folder), os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
except BlockingIOError:
    event("overlap")
if config.get("on_term", "save") != "die":
    signal.signal(signal.SIGTERM, signal.SIG_IGN if config.get("on_term") == "ignore" else lambda *_: asked.append(1))
saved = [path for path in (checkpoint, os.path.join(config.get("parent", folder), "step")) if os.path.exists(path)]
start = int(open(saved[0]).read()) if saved else 0  # noqa: SIM115
kept = ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "SLURM_JOB_ID", "RANK", "MASTER_PORT", *config.get("show", ()))
event("start", step=start, config=config, argv=sys.argv[1:], env={name: os.environ.get(name) for name in kept})
print("starting at", start)
steps, x = config.get("steps", 1), config.get("x", 0)
for step in range(start + 1, steps + 1):
    while step == config.get("hold_at") and not asked and not os.path.exists(os.environ["EVENTS"] + ".go"):
        time.sleep(0.02)
    time.sleep(config.get("delay", 0))
    if step == config.get("fail_at") and not os.path.exists(os.environ["EVENTS"] + ".fixed"):
        raise RuntimeError(config.get("error", f"broken at step {step}"))
    if not config.get("quiet"):
        report(step=step, loss=float("nan") if config.get("nan") else x + 1 / step)
    if config.get("save_each"):
        save(step)
    if asked:
        time.sleep(config.get("save_delay", 0))
        save(step)
        event("saved", step=step)
        sys.exit(config.get("exit_on_term", 143))
if config.get("final"):
    report(step=steps, loss=x + 1 / steps)
event("end")
