"""`sweep pack` of 10,000 runs, beside `tar -czf` of the same store. Give a number for each run's logged steps."""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SWEEP = Path(sys.executable).with_name("sweep")
TRAINER = """
import json, os, random
args = json.load(open(os.environ["SWEEP_CONFIG"]))
for step in range(1, args["steps"] + 1):
    print(json.dumps({"step": step, "loss": 2 + 5 / step}), file=open(os.environ["SWEEP_METRICS"], "a"))
"""
STUDY = """
trainer: {command: ["${python}", train.py]}
metric: loss
params: {steps: STEPS}
grid: {n_params: {log: [1e7, 1e9], n: 40}, tokens: {log: [1e9, 1e11], n: 50}, seed: [1, 2, 3, 4, 5]}
fit: chinchilla
"""


def seconds(*words, **options):
    start = time.perf_counter()
    subprocess.run(words, stdout=subprocess.DEVNULL, check=True, **options)
    return time.perf_counter() - start


def make_study(steps):
    """Train one run, and give every other point a copy of its folder, with a curve and a log of its own."""
    Path("train.py").write_text(TRAINER)
    Path("study.yaml").write_text(STUDY.replace("STEPS", str(steps)))
    seconds(SWEEP, "launch", "study.yaml", "--limit", "1")
    (first,) = (path.parent for path in Path("runs").glob("*/result.json"))
    planned = subprocess.run([SWEEP, "plan", "study.yaml", "--json"], capture_output=True, check=True)
    texts = {path.relative_to(first): path.read_text() for path in first.rglob("*") if path.is_file()}
    ending = json.loads(texts[Path("result.json")])
    shutil.rmtree(first)
    for run in json.loads(planned.stdout)["runs"]:
        final = 1.7 + 400 / run["params"]["n_params"] ** 0.34 + 1800 / run["params"]["tokens"] ** 0.36
        curve = [(step, final * random.gauss(1, 0.002) + 5 / step - 5 / steps) for step in range(1, steps + 1)]
        end = json.dumps(ending | {"metrics": {"loss": curve[-1][::-1]}})
        own = {
            "result.json": end,
            "end.json": end,
            "metrics.jsonl": "".join(f'{{"step": {step}, "loss": {loss}}}\n' for step, loss in curve),
            "stdout.log": "".join(f"step {s} | loss {loss:.4f} | {random.random():.3f} s\n" for s, loss in curve),
        }
        Path("runs", run["id"], "attempt-1").mkdir(parents=True)
        for name, text in texts.items():
            Path("runs", run["id"], name).write_text(own.get(name.name) or text.replace(first.name, run["id"]))


def main(steps):
    make_study(steps)
    pairs = []
    for _ in range(3):  # in turns, since a machine's speed drifts
        pairs.append((seconds(SWEEP, "pack", "study.yaml"), seconds("tar", "-czf", "plain.tar.gz", "runs")))
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    sizes = " and ".join(f"{os.path.getsize(name) / 1e6:.0f} MB" for name in ("study.tar.gz", "plain.tar.gz"))
    print(f"pack, {steps} steps a run: {ours:.1f} s against tar's {theirs:.1f} s: {ours / theirs:.1f}x; {sizes}")
    os.mkdir("empty")
    print(f"unpack: {seconds(SWEEP, 'unpack', '../study.tar.gz', cwd='empty'):.0f} s")


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or [20, 200]):
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            main(count)
