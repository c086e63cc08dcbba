"""What `make gpu-check` does on one GPU, with no network. --rehearse does the same on the CPU with tiny models.

It runs the main sweep's smallest runs, compares each format with its result on the CPU, stops and resumes a run, tries
each variant of the trainers, and measures speed beside transformers' Llama. The aim is 40% utilisation in bf16.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml

import sweep_tool
from sweep_tool.sites.local.gpus import find_gpus
from sweep_tool.trainers.llama.formats import FormatName, format_named

REPOSITORY = Path(__file__).parents[1]
REHEARSAL = "--rehearse" in sys.argv
DEVICE = "cpu" if REHEARSAL else "cuda"
SIZES, VOCABULARY, BATCH_SIZE, SEQ_LEN = (["7k", "28k"], 256, 4, 32) if REHEARSAL else (["30M", "430M"], 50304, 16, 512)
SMALL = "trainer: torch_llama\nparams: {model: 28k, lr: 0.01, steps: 600, bits: 4}\nmetric: val_loss\n"


def check(title, holds, detail):
    print(f"{'ok    ' if holds else 'FAILED'} {title}: {detail}", flush=True)
    return holds


def main_sweep(_folder):
    runs = sweep_tool.launch(REPOSITORY / "sweeps/quant_scaling.yaml", limit=3).dropna(subset="val_loss")
    holds = len(runs) == 3 and (runs.val_loss < 2.6).all() and runs.hardware.str.startswith("cpu").all() == REHEARSAL
    return check("the main sweep's smallest runs", holds, f"{runs.val_loss.round(3).tolist()} on {set(runs.hardware)}")


def formats(_folder):
    import torch

    from sweep_tool.trainers.llama.noise import draw_noise
    from sweep_tool.trainers.torch_llama.engine import TorchEngine
    from sweep_tool.trainers.torch_llama.formats import rounded
    from sweep_tool.trainers.torch_llama.settings import TorchSettings

    def loss(name, device):
        given = {"model": {"n_layers": 1, "width": 64, "n_heads": 2}, "data": {"kind": "stdlib"}, "precision": "fp32"}
        settings = TorchSettings(steps=9, lr=1e-3, device=device, w_format=name, a_format=name, g_format=name, **given)
        engine, batch = TorchEngine(settings), np.random.default_rng(0).integers(30, size=(16, 33))
        return [engine.train_step(batch, 1e-3, draw_noise(settings, step)).loss for step in range(5)][-1]

    x, results = torch.randn(256, 256, generator=torch.Generator().manual_seed(0)), []
    for name in FormatName.__args__[1:]:
        here, there = (rounded(x.to(device), format_named(name), is_weight=True).cpu() for device in ("cpu", DEVICE))
        unlike = 1 - torch.isclose(here, there, rtol=1e-6, atol=0).float().mean().item()
        gap = abs(loss(name, "cpu" if REHEARSAL else "auto") / loss(name, "cpu") - 1)
        results.append(
            check(name, unlike < 1e-4 and gap < 0.01, f"{unlike:.3%} of values and {gap:.2%} of loss differ")
        )
    return all(results)


def variants(folder):
    """Train a few steps in each way that has code of its own on a GPU. Each must end near the plain run."""
    cases = {
        "plain": {},
        "compiled at 4 bits": {"compile": True, "bits": 4},
        "formats in bf16": {"w_format": "nvfp4", "a_format": "mxfp8", "g_format": "mxfp4", "precision": "bf16"},
        "Muon": {"optimizer": "muon"},
        "experts": {"experts": 8},
        "experts, compiled at 8 bits": {"experts": 8, "compile": True, "bits": 8},
        "JAX": {"trainer": "jax_llama"},
        "JAX with experts": {"trainer": "jax_llama", "experts": 8},
    }
    sweep = {
        "params": {"model": "28k", "lr": 0.01, "steps": 100, "seq_len": 64, "model.n_heads": 2},
        "cases": [{"trainer": "torch_llama", "title": title} | changes for title, changes in cases.items()],
        "labels": ["title"],
        "executor": {"stop_after_failures": 0},
        "metric": "val_loss",
    }
    (folder / "variants.yaml").write_text(yaml.safe_dump(sweep))
    runs = sweep_tool.launch(folder / "variants.yaml").set_index("title")
    gaps = runs.val_loss / runs.val_loss["plain"] - 1
    details = runs.reason.fillna(gaps.map("{:+.1%} in loss".format))
    return all([check(title, abs(gaps[title]) < 0.15, details[title]) for title in cases])  # noqa: C419


def stop_and_resume(folder):
    file = folder / "small.yaml"
    file.write_text(SMALL)
    known = set(folder.glob("runs/*/*/metrics.jsonl"))
    launch = subprocess.Popen([sys.executable, "-m", "sweep_tool", "launch", file], stdout=subprocess.DEVNULL)
    while launch.poll() is None and set(folder.glob("runs/*/*/metrics.jsonl")) == known:
        time.sleep(0.02)
    launch.send_signal(signal.SIGINT)
    launch.wait()
    resumed, unbroken = (sweep_tool.launch(file, words).iloc[0] for words in ([], ["trainer.version=2"]))
    holds = resumed.attempts == 2 and abs(resumed.val_loss / unbroken.val_loss - 1) < 0.02
    return check("a stop and resume", holds, f"{resumed.val_loss:.4f}, and {unbroken.val_loss:.4f} unbroken")


def transformers_speed(size):
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    from sweep_tool.trainers.llama.settings import Shape

    written = yaml.safe_load((REPOSITORY / f"conf/model/{size}.yaml").read_text())
    shape = Shape(**{name: written[name] for name in written.keys() & Shape.model_fields.keys()})
    sizes = {"hidden_size": shape.width, "intermediate_size": shape.mlp_width, "num_hidden_layers": shape.n_layers}
    with torch.device(DEVICE):
        model = LlamaForCausalLM(LlamaConfig(vocab_size=VOCABULARY, num_attention_heads=shape.n_heads, **sizes))
        tokens = torch.randint(VOCABULARY, (BATCH_SIZE, SEQ_LEN))
    optimizer, ends = torch.optim.AdamW(model.parameters(), 1e-4, fused=True), []
    for _ in range(2):  # the first ten steps warm up
        for _ in range(10):
            with torch.autocast(DEVICE, torch.bfloat16, enabled=not REHEARSAL):
                loss = model(tokens, labels=tokens, use_cache=False).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        loss.item()
        ends.append(time.perf_counter())
    return 10 * tokens.numel() / (ends[1] - ends[0])


def speed(folder):
    np.random.default_rng(0).integers(VOCABULARY, size=4_000_000, dtype=np.uint16).tofile(folder / "tokens.bin")
    data = {"kind": "tokens", "train": "tokens.bin", "val": "tokens.bin", "vocab_size": VOCABULARY}
    params = {"data": data, "batch_size": BATCH_SIZE, "seq_len": SEQ_LEN, "steps": 60, "log_every": 20, "lr": 3e-4}
    sweep = {"trainer": "torch_llama", "params": params | {"compile": not REHEARSAL}, "grid": {"model": SIZES}}
    (folder / "speed.yaml").write_text(yaml.safe_dump(sweep | {"executor": {"slots": 1}, "metric": "val_loss"}))
    runs = sweep_tool.launch(folder / "speed.yaml")
    for run in runs[runs.state == "done"].to_dict("records"):
        ratio = run["tokens_per_second"] / transformers_speed(run["model"])
        share = f"{run['utilisation']:.0%}" if "utilisation" in run else "unknown"
        pace = f"{run['tokens_per_second']:,} tokens a second, {ratio:.2f}x transformers'"
        print(f"       {run['model']}: {pace}, utilisation {share}")
    return check("speed", (runs.state == "done").all(), "; ".join(runs.reason.dropna()) or "measured")


if not (REHEARSAL or find_gpus()):
    print("skipped: this machine has no GPU; --rehearse runs the checks on the CPU")
    sys.exit("--required" in sys.argv)
signal.signal(signal.SIGINT, signal.default_int_handler)  # if it is ignored here, the launch would ignore it too
with tempfile.TemporaryDirectory() as temporary:
    os.environ["SWEEP_STORE"] = f"{temporary}/runs"
    began = time.perf_counter()
    passed = [each(Path(temporary)) for each in (main_sweep, stop_and_resume, variants, speed, formats)]
    print(f"{time.perf_counter() - began:.0f} s in all")
    sys.exit(not all(passed))
