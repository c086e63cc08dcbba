"""For the report's tests: stores that are written directly, so that no trainer has to run, and ways to read a page."""

import json
import math
import random

from sweep_tool.planning.run import Run
from sweep_tool.run.attempt.outcome import Exit, conclude
from sweep_tool.store.records import Claim
from sweep_tool.store.store import Store

ANY_RUN = Run(id="", trainer={"command": ["train"]}, resources={})
STEPS = 10_000
# muon is better wherever both ran, but has no result at the largest size. So adamw has the best run and the best mean.
STUDY = """
params: {steps: 10000}
grid:
  n_params: [50M, 100M, 200M, 800M]
  tokens: [327680, 2B, 8B, 32B]
  lr: [0.001, 0.003, 0.03]
  optimizer: [adamw, muon]
  seed: [0, 1]
fit: {law: chinchilla, where: optimizer == 'adamw'}
"""


def true_loss(params):
    loss = 1.7 + 400 / params["n_params"] ** 0.34 + 30 / params["tokens"] ** 0.18
    return loss + 0.02 * (params.get("lr") == 0.001) - 0.03 * (params.get("optimizer") == "muon")


def record(store, run, reports, error=""):
    """End a run as its worker would, from what its trainer reported and printed."""
    attempt, claim = store.attempt(run["id"], 1), Claim("nobody", 1, gpus=8)
    attempt.claim(claim)
    attempt.file("metrics.jsonl").write_text("".join(json.dumps(report) + "\n" for report in reports))
    attempt.file("stderr.log").write_text(error or "training\n")
    ending = conclude(ANY_RUN, attempt, claim, {}, Exit(code=int(bool(error))), 600).ending
    ending.receipts = []
    attempt.end(ending)


def study(project):
    """The better optimizer runs out of memory at the largest size, high rates go to NaN, and some runs are new."""
    project.toy(STUDY)
    store, noise = Store(project.store), random.Random(0)
    for run in project.json("plan")["runs"]:
        params = run["params"]
        if params["n_params"] == 800e6 and params["tokens"] == 32e9 and params["seed"] == 1:
            continue
        if params["n_params"] == 800e6 and params["optimizer"] == "muon":
            record(store, run, [], "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. " * 3)
            continue
        final = true_loss(params) + noise.gauss(0, 0.003)
        losses = {step: final + 40 / step**0.5 - 0.4 + noise.gauss(0, 0.03) for step in range(50, STEPS, 50)}
        losses[STEPS] = final
        if params["lr"] == 0.03:
            losses |= {step: math.nan for step in losses if step >= 4050}
        record(store, run, [{"step": step, "loss": loss} for step, loss in losses.items()])


def report(project):
    project.sweep("report")
    return (project.root / "report.html").as_uri()


def column(page, index):
    return page.locator(f"#runs tbody td:nth-child({index})").all_inner_texts()


def filtered(page, text):
    """Type a filter, and return how many points it keeps."""
    page.fill("#filter", text)
    page.wait_for_function("text => view.filter === text", arg=text)
    return int(page.inner_text("#count").split()[0])
