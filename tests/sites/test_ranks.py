"""Several processes of one run, under the real torchrun."""

import os
import re
import signal

import numpy as np
import pytest
from conftest import until

import sweep_tool

pytestmark = pytest.mark.slow

LLAMA = """
trainer: torch_llama
params: {model: 7k, steps: 30, lr: 0.01, log_every: 1, eval_tokens: 1000}
metric: val_loss
executor: {slots: 2}
"""


def ranks(count):
    return f"trainer.launcher.processes={count}"


def test_two_runs_of_two_ranks_share_a_host(project):
    project.write("sweep.yaml", LLAMA)
    project.launch(ranks(2), "lr=0.01,0.02")
    scripts = [path.read_text() for path in project.store.glob("*/*/command.sh")]
    assert len({re.search(r"master_port=(\d+)", script)[1] for script in scripts}) == 2


@pytest.mark.parametrize(
    ("count", "settings", "parallel"),
    [(4, [], ["grad_accum=2"]), (2, ["optimizer=lion", "lr=0.001", "quantizer=lsq", "bits=8"], ["fsdp=true"])],
)
def test_the_world_size_changes_only_rounding(project, count, settings, parallel):
    project.write("sweep.yaml", LLAMA)
    many = [*settings, *parallel, ranks(count)]
    alone, together = (sweep_tool.launch(project.file, words) for words in (settings, many))
    assert together.val_loss.item() == pytest.approx(alone.val_loss.item(), abs=2e-3)
    metrics = project.store / together.run_id.item() / "attempt-1/metrics.jsonl"
    assert metrics.read_text().count('"loss"') == 30


def test_ranks_stop_at_one_step_and_resume_from_one_sharded_checkpoint(project):
    project.write("sweep.yaml", LLAMA)
    words = [ranks(2), "steps=150", "fsdp=true", "eval_every=20"]
    launch = project.background(*words)
    until(lambda: any(path.stat().st_size for path in project.store.glob("*/*/metrics.jsonl")), 120)
    os.killpg(launch.pid, signal.SIGINT)
    assert launch.wait(60) == 130
    stops = re.findall(r"stopped at step (\d+)", next(project.store.glob("*/*/stdout.log")).read_text())
    assert stops == stops[:1] * 2 != []
    assert [path.name for path in project.store.glob("*/work/*")] == ["checkpoint.pt"]
    resumed, alone = (sweep_tool.launch(project.file, each) for each in (words, ["steps=150"]))
    assert resumed.val_loss.item() == pytest.approx(alone.val_loss.item(), abs=2e-3)


def test_a_compiled_quantized_model_trains_on_two_ranks_from_a_token_file(project):
    np.random.default_rng(0).integers(40, size=9999, dtype=np.uint16).tofile(project.root / "tokens.bin")
    data = "data: {kind: tokens, train: tokens.bin, val: tokens.bin, vocab_size: 64}, bits: 8, model:"
    project.write("sweep.yaml", LLAMA.replace("model:", data))
    alone, together = (sweep_tool.launch(project.file, words) for words in ([], [ranks(2), "compile=true"]))
    assert together.val_loss.item() == pytest.approx(alone.val_loss.item(), abs=5e-3)


def test_plan_warns_of_what_an_older_torchrun_cannot_do(project):
    project.toy("params: {trainer.launcher: torchrun, trainer.stop: {signal: USR1, grace: 5m}}")
    assert project.look("plan")["warnings"] == []
    project.write("../old/torch-2.9.1.dist-info/METADATA", "Name: torch\nVersion: 2.9.1\n")
    path = os.pathsep.join(filter(None, [str(project.root.parent / "old"), os.environ.get("PYTHONPATH")]))
    on_signal, on_grace = project.json("plan", env={"PYTHONPATH": path})["warnings"]
    assert "stop.signal" in on_signal and "30 s" in on_grace


@pytest.mark.parametrize(
    ("version", "settings", "expected"),
    [
        ("2.8.0+cpu", ["optimizer=muon"], "muon needs torch 2.9"),
        ("2.5.1", [ranks(2), "fsdp=true"], "needs torch 2.6"),
        ("2.4.1", [ranks(2), "compile=true", "bits=4"], "crashes on a quantized model"),
    ],
)
def test_plan_refuses_what_the_installed_torch_is_too_old_for(project, version, settings, expected):
    project.write("sweep.yaml", LLAMA)
    project.run("plan", "sweep.yaml", *settings)
    project.write(f"../old/torch-{version}.dist-info/METADATA", f"Name: torch\nVersion: {version}\n")
    env = {"PYTHONPATH": str(project.root.parent / "old")}
    assert expected in project.run("plan", "sweep.yaml", *settings, env=env, status=2).stderr
