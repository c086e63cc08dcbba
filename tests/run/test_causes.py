"""Why a run failed or diverged, and what an attempt may remove."""

import math

import pytest
import yaml
from conftest import REPOSITORY

from sweep_tool.run.attempt.causes import cause_of_crash
from sweep_tool.store.runs import Attempt

PEER = "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [127.0.0.1]:4000"
NCCL = "torch.distributed.DistBackendError: NCCL error in: ProcessGroupNCCL.cpp:1970, unhandled cuda error"
TORCHRUN = "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:"


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ([f"[rank1]: ValueError: bad\n[rank0]: {PEER}\n{TORCHRUN}"], "ValueError: bad"),
        ([f"[rank0]: {PEER}\n[rank1]: ValueError: bad\n{TORCHRUN}"], "ValueError: bad"),
        (["[rank1]: KeyError: 1\n[rank1]: ValueError: bad\n[rank0]: OSError: later"], "ValueError: bad"),
        ([f"[rank0]: {PEER}", "[rank1]: ValueError: bad"], "ValueError: bad"),
        ([f"[rank0]: {NCCL}\n[rank0]: Last error:\n[rank0]: Cuda failure 2"], f"{NCCL} Cuda failure 2"),
        ([f"{NCCL}\nLast error:\n\nTraceback (most recent call last):"], NCCL),
        ([f"[rank0]: {PEER}\n  traceback : Signal 9 (SIGKILL) received by PID 7"], "a rank was killed"),
        ([f"[rank0]: {PEER}"], PEER),
        (["no such flag"], "no such flag"),
    ],
)
def test_the_first_cause_is_given_and_not_its_effects(tmp_path, nodes, cause):
    attempt = Attempt(tmp_path, 1)
    attempt.path.mkdir()
    for node, text in enumerate(nodes):
        attempt.file("stderr.log", node).write_text(text)
    assert cause_of_crash(attempt, 0, len(nodes), {}).startswith(cause)


RANKS = """
import os, pathlib, torch, torch.distributed as dist
folder = pathlib.Path(os.environ["SWEEP_RUN_DIR"])
dist.init_process_group("gloo")
is_resumed = (folder / "2/done").exists()
dist.barrier()
for step in "12":
    (folder / step).mkdir(exist_ok=True)
    (folder / step / "done").write_text("whole")
if dist.get_rank() == 1:
    raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`")
dist.all_reduce(torch.ones(1))
"""


@pytest.mark.slow
def test_one_rank_out_of_memory_costs_no_checkpoint(project):
    project.write("train.py", RANKS)
    project.write(
        "sweep.yaml",
        """
        trainer:
          command: ["${python}", train.py]
          launcher: {kind: torchrun, processes: 2}
          resume: {if_exists: "${run.dir}/*/done", args: {load: "${run.checkpoint}"}}
        """,
    )
    project.launch(status=1)
    project.launch("--retry", status=1)
    (run,) = project.status()
    assert run["reason"].startswith("out of memory: RuntimeError: CUDA error: CUBLAS") and run["attempts"] == 2


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("megatron_lm", "iteration 2: Unexpected result nan (message='found NaN in local forward loss calculation')"),
        (
            "megatron_lm",
            "Unexpected result inf (message='found Inf in local grad norm for bucket #0 in backward pass')",
        ),
        ("torchtitan", "Loss or gradient norm is not finite on at least one rank at step 7. Stopping training"),
    ],
)
def test_a_trainer_that_raises_on_nan_has_diverged(project, name, error):
    sign = yaml.safe_load((REPOSITORY / f"conf/trainer/{name}.yaml").read_text())["diverged"]
    project.toy(
        yaml.safe_dump({"params": {"fail_at": 1, "trainer.diverged": sign}, "grid": {"error": [error, "other"]}})
    )
    project.launch(status=1)
    assert project.states() == ["diverged", "failed"]


@pytest.mark.parametrize(
    ("losses", "norm", "state"),
    [
        ([3, 2, 0], math.nan, "diverged"),
        ([3, 2, 0, 0], 0, "diverged"),
        ([3, 0.5, 0.0001, 0, 0], 0, "done"),
        ([3, 0, 0, 2], 1, "done"),
        ([3, 2, 1], math.nan, "done"),
    ],
)
def test_a_loss_of_zero_that_hides_a_nan(project, losses, norm, state):
    rows = [{"step": step, "loss": float(loss), "grad_norm": norm} for step, loss in enumerate(losses)]
    project.write("log", "\n".join(map(str, rows)))
    project.write("sweep.yaml", "trainer: {command: [cat, log], metrics: {dicts: true}}\nmetric: loss")
    project.launch()
    assert project.states() == [state]


def test_a_trainers_own_links_outlast_its_attempt(project):
    script = """
    if [ -L latest ] && [ -L step_100 ]; then echo loss 1; exit; fi
    mkdir -p out/snapshots/step_100 && ln -s out/snapshots/step_100 latest && ln -s "$PWD/out/snapshots/step_100" .
    exit 1
    """
    project.write("train.sh", script)
    project.write("sweep.yaml", r"trainer: {command: [sh, train.sh], metrics: {patterns: ['loss (?P<loss>\S+)']}}")
    project.launch(status=1)
    project.launch("--retry")
    assert project.rows()[0]["loss"] == 1
