"""What the PyTorch and JAX trainers must agree on."""

import os
import re
import signal

import jax
import numpy as np
import pytest
from conftest import outside, until
from pytest import approx
from test_torch_llama import TINY
from test_torch_quantizers import CLASSES

import sweep_tool
from sweep_tool.trainers.jax_llama import quantizers
from sweep_tool.trainers.jax_llama.engine import JaxEngine
from sweep_tool.trainers.jax_llama.settings import JaxSettings
from sweep_tool.trainers.llama.data import open_data
from sweep_tool.trainers.llama.engine import Hardware
from sweep_tool.trainers.llama.noise import draw_noise
from sweep_tool.trainers.llama.schedule import learning_rate
from sweep_tool.trainers.llama.settings import Data
from sweep_tool.trainers.llama.speed import utilisation
from sweep_tool.trainers.torch_llama.engine import TorchEngine
from sweep_tool.trainers.torch_llama.settings import TorchSettings

pytestmark = pytest.mark.slow

BASE = {"model": TINY, "data": {"kind": "stdlib"}, "steps": 100, "lr": 0.01}
TEXT = open_data(Data(kind="stdlib"), seq_len=32, seed=0).train


def engine(framework, **changes):
    if framework == "torch":
        return TorchEngine(TorchSettings(**BASE | changes))
    return JaxEngine(JaxSettings(**BASE | changes))


def losses(made, steps=6):
    """Train an engine, and return each step's loss, then the first gradient's norm and a last evaluation."""
    if made.settings.quantizer == "lsq":
        made.calibrate(TEXT.batch(range(8)))
    results = [
        made.train_step(TEXT.batch(range(16 * step, 16 * step + 16)), 0.003, draw_noise(made.settings, step))
        for step in range(steps)
    ]
    evaluation = made.evaluate(TEXT.batch(range(16))).mean()
    return [*(result.loss for result in results), results[0].grad_norm, evaluation]


@pytest.mark.parametrize("kind", [*CLASSES, "lsq"])
def test_jax_matches_quests_vectors(kind):
    vectors = np.load(outside("quantizer_vectors.npz"))
    x = jax.numpy.asarray(vectors["x"])
    widths = (2, 3, 4, 8) if kind == "lsq" else (1, 2, 3, 4, 8)
    for bits in widths:
        if kind == "lsq":
            step = quantizers.lsq_first_step(x, bits)
            y, back = jax.vjp(lambda x, step, bits=bits: quantizers.lsq(x, step, bits, x.size), x, step)
            found = dict(zip(["y", "step", "dx", "dstep"], [y, step, *back(vectors["g"])], strict=True))
        else:
            y, back = jax.vjp(lambda x, bits=bits: quantizers.quantize(x, kind, bits, 128), x)
            found = {"y": y, "dx": back(vectors["g"])[0]}
        for name, value in found.items():
            np.testing.assert_allclose(
                value, vectors[f"{CLASSES.get(kind, 'LSQQuantizer')}.b{bits}.{name}"], atol=2e-5, rtol=1e-5
            )


@pytest.mark.parametrize(
    ("changes", "tolerance"),
    [
        ({}, 1e-4),
        ({"optimizer": "lion", "tie_embeddings": True, "z_loss": 0.01, "grad_accum": 2, "weight_decay": 1}, 1e-3),
        ({"bits": 4}, 5e-3),
        ({"quantizer": "lsq", "w_bits": 4, "a_bits": 8}, 5e-3),
        ({"precision": "bf16", "bits": 8}, 1e-2),
        ({"optimizer": "muon"}, 2e-3),  # torch orthogonalises in bfloat16
        ({"g_format": "int3", "grad_accum": 2}, 1e-3),
        ({"w_format": "nvfp4", "a_format": "mxfp8", "g_format": "mxfp4", "g_rounding": "nearest"}, 5e-3),
        ({"experts": 4, "balance_loss": 0.5, "grad_accum": 2}, 1e-4),
        ({"experts": 3, "top_k": 1, "g_format": "mxfp8", "g_rounding": "unbiased"}, 1e-3),
        ({"experts": 3, "quantizer": "lsq", "w_bits": 4, "a_bits": 8}, 5e-3),
    ],
    ids=str,
)
def test_from_the_same_weights_and_batches_the_losses_agree(changes, tolerance):
    ours, theirs = (losses(engine(framework, **changes)) for framework in ("torch", "jax"))
    assert ours == approx(theirs, rel=tolerance)
    assert ours[5] < ours[0] - 0.3


@pytest.mark.parametrize("changes", [{"grad_accum": 4}, {"activation_checkpointing": True}, {"compile": True}], ids=str)
def test_ways_of_computing_do_not_change_the_result(changes):
    one_block = {"model": TINY | {"n_layers": 1}, "bits": 8, "g_format": "int4"}
    assert losses(engine("torch", **one_block, **changes), 3) == approx(
        losses(engine("torch", **one_block), 3), rel=1e-3
    )


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_continued_pretraining_of_the_embeddings_alone(framework, tmp_path):
    def weights(made):
        named = made.params if framework == "jax" else {name: p.detach() for name, p in made.model.named_parameters()}
        return {name: np.asarray(value).copy() for name, value in named.items()}

    first = engine(framework)
    losses(first, 2)
    first.save(tmp_path, 2)
    second = engine(framework, seed=1, init_from=str(tmp_path), train_only="embeddings")
    assert second.restore(tmp_path, weights_only=True) == 2
    losses(second, 2)
    before, after = weights(first), weights(second)
    assert {name for name in before if (before[name] != after[name]).any()} == {"embed", "head"}
    with pytest.raises(SystemExit):
        engine(framework, tie_embeddings=True).restore(tmp_path, weights_only=True)


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_muon_and_stochastic_rounding_resume_exactly(framework, tmp_path):
    changes = {"model": TINY | {"n_layers": 1}, "optimizer": "muon", "g_format": "mxfp4"}
    first, second = engine(framework, **changes), engine(framework, **changes)
    assert losses(first, 2) != losses(engine("torch", **changes | {"g_rounding": "nearest"}), 2)
    first.save(tmp_path, 2)
    second.restore(tmp_path, weights_only=False)
    assert losses(second, 2) == losses(first, 2)


def test_schedules():
    def rates(**changes):
        return [learning_rate(TorchSettings(**BASE | changes), done) for done in (10, 79, 89, 99)]

    assert rates(schedule="constant") == [0.01] * 4
    assert rates(schedule="wsd") == approx([0.01, 0.01, 0.0055, 0.001])


def test_utilisation_is_given_only_for_a_known_gpu():
    big = TorchSettings(**BASE | {"model": {"n_layers": 10, "width": 1280, "n_heads": 10}, "seq_len": 512})
    flops = 6 * (203_188_480 + 256 * 1280) + 12 * 10 * 1280 * 512
    two_gpus = Hardware(rank=0, devices=2, shards=2, name="NVIDIA H100 80GB HBM3", precision="bf16")
    cpu = Hardware(rank=0, devices=1, shards=1, name="cpu", precision="fp32")
    assert utilisation(big, two_gpus, 1e5) == approx(1e5 * flops / (2 * 989e12))
    assert utilisation(big, cpu, 1e5) is None


SWEEP = """
trainer: jax_llama
params: {model: 7k, lr: 0.015, steps: 300, bits: 3, log_every: 1}
resources: {time: 10m}
metric: val_loss
"""


def test_whole_runs_agree_and_a_diverging_one_stops_at_once(project):
    project.write("sweep.yaml", SWEEP)
    rows = sweep_tool.launch(project.file, ["trainer=torch_llama,jax_llama", "lr=0.015,1e30"])
    assert list(rows.state) == ["done", "diverged"] * 2
    assert rows.val_loss[2] == approx(rows.val_loss[0], rel=0.03)
    assert rows.loss_step[[1, 3]].max() < 10
    assert (rows.tokens_per_second > 0).all() and (rows.peak_memory_mb > 0).all()


def test_jax_shards_over_a_mesh_and_resumes_exactly(project):
    project.write("sweep.yaml", SWEEP)
    words = ["bits=16", "mesh='1,-1,2'", "trainer.env.XLA_FLAGS='--xla_force_host_platform_device_count=4'"]
    launch = project.background(*words)
    until(lambda: any(project.store.glob("*/*/metrics.jsonl")), 120)
    os.killpg(launch.pid, signal.SIGINT)
    assert launch.wait(60) == 130
    resumed = sweep_tool.launch(project.file, words)
    unbroken = sweep_tool.launch(project.file, [*words, "trainer.version=2"])
    alone = sweep_tool.launch(project.file, ["bits=16"])
    assert re.search(r"on 4 x cpu in fp32; steps (?!1 to)", project.run("logs", resumed.run_id.item()).stdout)
    assert resumed.val_loss.item() == unbroken.val_loss.item() == approx(alone.val_loss.item(), rel=2e-3)


@pytest.mark.cluster
def test_jax_on_two_nodes_resumes_after_a_warning(on_slurm, cluster):
    on_slurm.write("sweep.yaml", SWEEP)
    words = ["bits=16", "steps=120", "resources.nodes=2", "mesh='1,2,1'"]
    launch = on_slurm.background(*words)
    until(lambda: launch.poll() is not None or any(on_slurm.store.glob("*/*/metrics.jsonl")), 180)
    assert launch.poll() is None, launch.stdout.read()
    cluster(f"scancel --signal=USR2 {cluster.jobs()[0]}")
    assert launch.wait(300) == 0, launch.stdout.read()
    (row,) = on_slurm.rows(*words)
    assert re.search(r"on 2 x cpu in fp32; steps (?!1 to)", on_slurm.run("logs", row["run_id"]).stdout)
    assert row["val_loss"] == approx(sweep_tool.launch(on_slurm.file, words[:2]).val_loss.item(), rel=2e-3)
