"""The sequence-to-sequence trainer, on a real T5."""

import os
import shutil
import signal
import subprocess
import sys

import pytest
from conftest import REPOSITORY, until

pytestmark = pytest.mark.download


@pytest.fixture
def project(project):
    shutil.copytree(REPOSITORY / "sweeps", project.root / "sweeps")
    shutil.copy(project.root / "sweeps/t5_translation.yaml", project.file)
    project.extra = ["lr=1e-3", "+trainer.env.CUDA_VISIBLE_DEVICES=-1"]  # which names no GPU
    yield project
    shutil.rmtree(project.store, ignore_errors=True)  # 1.5 GB


@pytest.fixture
def deepspeed(tmp_path_factory):
    """A folder that holds DeepSpeed. In the environment itself, transformers would import it in every test."""
    folder = tmp_path_factory.mktemp("deepspeed")
    packages = ["deepspeed==0.20.3", "hjson==3.1.0", "py-cpuinfo==9.0.0", "einops==0.8.2"]
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder, *packages]
    subprocess.run(install, check=True, env=os.environ | {"DS_ACCELERATOR": "cpu"})
    # On a CPU it compiles an optional extension at its first start, which takes minutes.
    with (folder / "deepspeed/comm/torch.py").open("a") as file:
        file.write("\nbuild_shm_op = lambda: None\n")
    return folder


def test_deepspeed_trains_in_one_process(project, deepspeed):
    config = '{"train_micro_batch_size_per_gpu": "auto", "zero_optimization": {"stage": 1}}'
    (project.root / "zero.json").write_text(config)
    variables = ["+trainer.env.DS_ACCELERATOR=cpu", f"+trainer.env.PYTHONPATH={deepspeed}"]
    project.extra += ["steps=2", "+deepspeed=zero.json", *variables]
    project.launch()
    (row,) = project.rows()
    assert row["bleu"] > 20
    assert any(project.store.glob("*/work/checkpoint-2/global_step2"))  # DeepSpeed's own checkpoint


def test_t5_is_fine_tuned_through_an_interruption(project):
    project.extra.append("steps=10")
    launch = project.background()
    until(lambda: launch.poll() is not None or any(project.store.glob("*/*/metrics.jsonl")), 600)
    assert launch.poll() is None, launch.stdout.read()
    os.killpg(launch.pid, signal.SIGINT)
    assert launch.wait(120) == 130
    stopped = project.rows()[0]["loss_step"]
    assert stopped < 10
    project.launch()
    (row,) = project.rows()
    assert (row["attempts"], row["bleu_step"]) == (2, 10)
    assert row["bleu"] > 20
    assert next(project.store.glob("*/attempt-2/metrics.jsonl")).read_text().startswith(f'{{"step": {stopped + 1},')


def test_a_checkpoint_in_bf16_is_trained_in_fp32(project):
    import torch
    from safetensors.torch import load_file
    from transformers import AutoTokenizer, T5Config, T5ForConditionalGeneration

    base = project.root.parent / "base"
    config = T5Config(d_model=16, d_ff=16, d_kv=8, num_layers=1, num_heads=2, decoder_start_token_id=0)
    T5ForConditionalGeneration(config).to(torch.bfloat16).save_pretrained(base)
    AutoTokenizer.from_pretrained("google-t5/t5-small").save_pretrained(base)
    project.extra += ["lr=1e-5", "steps=2", f"base_model={base}", "+max_length=8"]
    project.launch()
    name = "encoder.block.0.layer.1.DenseReluDense.wo.weight"
    before = load_file(base / "model.safetensors")[name]
    after = load_file(next(project.store.glob("*/work/checkpoint-2/model.safetensors")))[name]
    assert after.dtype == torch.float32 and (after != before.float()).float().mean() > 0.9
