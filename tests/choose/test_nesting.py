"""Strategies inside one another."""

import math
import os
import random
import signal
import subprocess
from collections import Counter
from contextlib import suppress

import pandas as pd
import pytest
from conftest import until
from memory import Memory, drive

import sweep_tool
from sweep_tool.choose.registry import make_plan

# It notes each step in its checkpoint before it logs it, so a logged step is one that need never be trained again.
TRAINER = """
import json, math, os, signal, sys, time
run, folder = json.load(open(os.environ["SWEEP_CONFIG"])), os.environ["SWEEP_RUN_DIR"]
asked = []
signal.signal(signal.SIGTERM, lambda *_: asked.append(1))
saved = [path for path in (f"{folder}/step", f"{run.get('parent')}/step") if os.path.exists(path)]
for step in range(int(open(saved[0]).read()) + 1 if saved else 1, run["steps"] + 1):
    time.sleep(run["delay"])
    open(f"{folder}/draft", "w").write(str(step))
    os.replace(f"{folder}/draft", f"{folder}/step")
    phase = f"cooling to {run['steps']}" if step > run["steps"] - run["cooldown"] else "stable"
    open(os.environ["STEPS"], "a").write(f"{run['size']} {run['lr']} {phase} {step} {os.getpid()}\\n")
    if asked:
        sys.exit(143)
loss = 1.7 + 400 / run["size"]**0.34 + 2 / run["steps"]**0.3
loss *= 1 + 0.01 * math.log2(run["lr"] * run["size"]**0.5 / 9)**2
open(os.environ["SWEEP_METRICS"], "w").write(json.dumps({"step": run["steps"], "loss": loss}))
"""
SWEEP = """
trainer:
  command: ["${python}", -S, train.py]
  flags: none
  env: {STEPS: "${root}/steps"}
  args: {size: "${n_params}", lr: "${lr}", steps: "${steps}", cooldown: 2, delay: "${delay}"}
  volatile: [delay]
  branch: {step: steps - 2, trunk: {steps: "${run.step}", cooldown: 0}, args: {parent: "${run.parent}"}}
  stop: {grace: 5s}
params: {lr: 0.002, delay: 0}
grid: {n_params: [10M, 40M, 160M], tokens: [400M, 800M, 1600M]}
derive: {steps: tokens // 1e8}
tune: {lr: {factor: 2}}
branch: tokens
resources: {time: 2m}
metric: loss
"""
TARGET = "target: {at: {n_params: 320M, tokens: 3200M}, parallel: 2, confirm: true}\nbudget: {flops: 7e18}\n"


def true_loss(args):
    loss = 1.7 + 400 / args["size"] ** 0.34 + 2 / args["steps"] ** 0.3
    return loss * (1 + 0.01 * math.log2(args["lr"] * args["size"] ** 0.5 / 9) ** 2)


def played(project, text, *overrides, loss=true_loss):
    history = Memory(loss)
    _, last = drive(make_plan(project.write("sweep.yaml", text), overrides), history, at_once=1)
    return history, last


def stable_steps(history):
    """Count how often each step before a cooldown was trained."""
    counts = Counter()
    for member in history.queued.values():
        args = member.run.trainer.args
        first = history.queued[member.run.parent].run.trainer.args["steps"] if member.run.parent else 0
        counts.update((args["size"], args["lr"], step) for step in range(first, args["steps"] - args["cooldown"]))
    return counts


def flops(history):
    return sum(member.run.flops for member in history.queued.values())


def test_tune_with_branch_has_the_same_trials_for_less_compute(project):
    alone, found_alone = played(project, SWEEP, "~branch")
    shared, found_shared = played(project, SWEEP)
    trials = [{m.run.id: m.params for m in found.members if not m.is_trunk} for found in (found_alone, found_shared)]
    assert trials[0] == trials[1] and flops(shared) < 0.8 * flops(alone)
    assert set(stable_steps(shared).values()) == {1}


@pytest.mark.slow
def test_a_real_llama_gets_the_same_rates_and_losses_on_shared_trunks(project):
    project.write(
        "sweep.yaml",
        """
        trainer: torch_llama
        params: {model: 1k, lr: 0.04, schedule: wsd, warmup_steps: 5, eval_tokens: 1024}
        grid: {tokens: [10240, 20480]}
        derive: {steps: tokens // 512}
        tune: {lr: {values: [0.01, 0.04, 0.16]}}
        branch: tokens
        metric: val_loss
        """,
    )
    columns = ["tokens", "lr", "best", "val_loss"]
    shared = sweep_tool.launch(project.file)
    alone = sweep_tool.launch(project.file, ["~branch", "trainer.version=alone"])
    shared, alone = (rows[columns].sort_values(columns, ignore_index=True) for rows in (shared, alone))
    pd.testing.assert_frame_equal(shared, alone, check_exact=True)


def test_a_short_budget_that_is_chosen_after_a_long_one_repeats_no_step(project):
    history, last = played(project, SWEEP + TARGET)
    leaves = [(m.params["n_params"], m.params["tokens"]) for m in history.queued.values() if not m.is_trunk]
    assert any(
        size == later and tokens > fewer for at, (size, tokens) in enumerate(leaves) for later, fewer in leaves[at:]
    )
    assert set(stable_steps(history).values()) == {1}
    assert (
        sum(charge.flops for charge in history.charges().values()) <= 7e18 and last.prediction.forecasts()[0].observed
    )


def test_a_failed_trunk_blocks_its_own_point_and_no_other(project):
    def loss(args):
        return None if args["size"] == 40e6 and not args["cooldown"] else true_loss(args)

    _, last = played(project, SWEEP + TARGET, "budget.flops=1e20", loss=loss)
    assert any("n_params=40000000" in note and "blocked by a run that failed" in note for note in last.notes)
    assert last.prediction.forecasts()[0].observed


def test_a_trunk_that_diverged_is_not_trained_further(project):
    history, _ = played(
        project, SWEEP, "tokens=400M,800M,1600M,3200M", loss=lambda a: math.nan if a["lr"] > 0.003 else true_loss(a)
    )
    pieces = Counter(m.params["n_params"] for m in history.queued.values() if m.is_trunk and m.params["lr"] > 0.003)
    assert set(pieces.values()) == {1}


SEARCH = "search: {space: {decay: {choice: [0, 0.1, 0.2]}}, trials: 3}\n"
SEARCHED = SWEEP.replace("cooldown: 2,", 'cooldown: 2, decay: "${decay}",').replace("branch: tokens\n", "") + SEARCH


def test_search_compares_each_trial_at_its_own_best_rate(project):
    def loss(args):  # at the rate where the walks begin, no decay seems best
        return 2 - args["decay"] + math.log2(args["lr"] / (0.002 * 2 ** (10 * args["decay"]))) ** 2

    _, last = played(project, SEARCHED, "n_params=10M", "tokens=400M", loss=loss)
    (best,) = [member.params for member in last.members if member.params["best"]]
    assert (best["decay"], best["lr"]) == (0.2, 0.008)


@pytest.mark.parametrize(
    ("more", "overrides", "message"),
    [
        ("", ["search.pruner=median"], "cannot be combined with tune, which needs each rate's final loss"),
        ("branch: tokens", ["~tune", "search.pruner=median"], "cannot be combined with branch"),
        ("", ["search.space.lr.log=[0.001,0.1]"], "is also searched"),
        ("", ["tune.lr.predict=true"], "cannot work inside search"),
        (TARGET, [], "target.confirm: cannot be combined with search"),
    ],
)
def test_the_other_combinations_are_refused_with_the_reason(project, more, overrides, message):
    with pytest.raises(sweep_tool.SweepError, match=message):
        sweep_tool.plan(project.write("sweep.yaml", SEARCHED + more), overrides)


def test_target_refuses_to_have_the_size_tuned(project):
    text = SWEEP.replace("n_params: [10M, 40M, 160M], ", "").replace(
        "lr: {factor: 2}", "n_params: {values: [10M, 40M]}"
    )
    with pytest.raises(sweep_tool.SweepError, match="would change n_params, which target chooses"):
        sweep_tool.plan(project.write("sweep.yaml", text + TARGET))


def choices(project):
    folder = project.store / "sweeps" / "sweep"
    return {
        path: path.read_text() for kind in ("picks", "starts", "predictions") for path in folder.glob(f"{kind}/[!.]*")
    }


@pytest.mark.slow
def test_target_tune_and_branch_go_through_preemptions_and_kills(anywhere):
    project, on_slurm = anywhere, bool(anywhere.extra)
    project.write("train.py", TRAINER)
    project.write("sweep.yaml", SWEEP.replace("delay: 0}", "delay: 0.1}") + TARGET)
    project.extra = [*project.extra, "executor.lease=10s", "executor.stop_after_failures=0"]
    if on_slurm:
        project.extra.append("executor.time=30m")  # a job for each of the many runs would take minutes
    steps, generator, seen = project.root / "steps", random.Random(0), {}

    def logged():
        return [line.rsplit(" ", 1) for line in steps.read_text().splitlines()] if steps.exists() else []

    for blow in ["preempt", "worker", "trainer", "preempt", "worker", "preempt"]:
        launch, goal = project.background("--retry"), len(logged()) + generator.randint(3, 10)
        until(lambda goal=goal: len(logged()) >= goal, 180)
        with suppress(ProcessLookupError, IndexError):
            if blow == "preempt" and on_slurm:
                running = subprocess.run(["squeue", "-h", "-t", "R", "-o", "%i"], capture_output=True, text=True)
                subprocess.run(["scontrol", "requeue", generator.choice(running.stdout.split())], check=False)
            elif blow == "trainer":
                os.kill(int(logged()[-1][1]), signal.SIGKILL)
            else:
                os.kill(
                    generator.choice(project.worker_pids()), signal.SIGTERM if blow == "preempt" else signal.SIGKILL
                )
        launch.kill()
        assert seen.items() <= choices(project).items()
        seen = choices(project)
    until(lambda: project.background("--retry").wait() == 0 and set(project.states()) == {"done"}, 600)

    assert seen.items() <= choices(project).items()
    assert set(Counter(step for step, _ in logged()).values()) == {1}
    status = project.look("status")
    assert (
        status["notes"] == []
        and status["targets"][0]["low"] < status["targets"][0]["observed"] < status["targets"][0]["high"]
    )
