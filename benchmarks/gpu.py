"""On a GPU: the main sweep, then both trainers' speed at 30M and 200M, in bf16 and at 4 bits. Aim: 40% at 200M."""

import importlib.util
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import sweep_tool
from sweep_tool.executors.local.machine import find_gpus

SWEEP = """
params:
  data: {kind: tokens, train: tokens.bin, val: tokens.bin, vocab_size: 50304}
  batch_size: 32
  seq_len: 512
  steps: 60
  log_every: 20
  lr: 3e-4
grid: {model: [30M, 200M], bits: [16, 4]}
executor: {slots: 1}
resources: {gpus: 1, cpus: 2}
metric: val_loss
"""

if not find_gpus():
    print("skipped: this machine has no GPU")
    sys.exit()
with tempfile.TemporaryDirectory() as folder:
    os.environ["SWEEP_STORE"] = f"{folder}/runs"
    start = time.perf_counter()
    states = sweep_tool.launch(Path(__file__).parents[1] / "sweeps/quant_scaling.yaml").state
    print(f"the main sweep: {(states == 'done').sum()} of {len(states)} done in {time.perf_counter() - start:.0f} s")
    np.random.default_rng(0).integers(50257, size=4_000_000, dtype=np.uint16).tofile(f"{folder}/tokens.bin")
    Path(folder, "speed.yaml").write_text(SWEEP)
    trainers = [["trainer=torch_llama", "compile=true"]]
    if importlib.util.find_spec("jax"):
        trainers.append(["trainer=jax_llama"])
    for overrides in trainers:
        rows = sweep_tool.launch(Path(folder, "speed.yaml"), overrides)
        shown = ["model", "bits", "state", "hardware", "tokens_per_second", "utilisation", "peak_memory_mb", "reason"]
        print(*overrides, "\n" + rows.reindex(columns=shown).to_string(index=False))
