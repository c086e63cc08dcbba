"""A training step in each number format, as a multiple of a full-precision step. PyTorch, one CPU thread.

With --profile FORMAT, list the operators that the step with all three sides in that format spends its time in.
"""

import statistics
import sys
import time

import numpy as np
import torch

from sweep_tool.trainers.llama.noise import draw_noise
from sweep_tool.trainers.torch_llama.engine import TorchEngine
from sweep_tool.trainers.torch_llama.settings import TorchSettings

GIVEN = {"model": {"n_layers": 2, "width": 256, "n_heads": 2}, "batch_size": 8, "seq_len": 128, "device": "cpu"}
BATCH = np.random.default_rng(0).integers(256, size=(8, 129))
FORMATS = ["int4", "fp8_e4m3", "fp8_e5m2", "fp4_e2m1", "mxfp8", "mxfp4", "nvfp4"]  # all integers cost the same
SIDES = {"weights": "w", "and activations": "wa", "and gradients": "wag"}
torch.set_num_threads(1)


def step_with(**changes):
    settings = TorchSettings(data={"kind": "stdlib"}, steps=99, lr=1e-3, **GIVEN, **changes)
    engine = TorchEngine(settings)
    return lambda: engine.train_step(BATCH, 1e-4, draw_noise(settings, 0))


def in_format(name, sides):
    return step_with(**{f"{side}_format": name for side in sides})


def ratio(step, baseline):
    def seconds(function):
        start = time.perf_counter()
        function()
        return time.perf_counter() - start

    return statistics.median(seconds(step) / seconds(baseline) for _ in range(9))  # in turns, against busy moments


if sys.argv[1:2] == ["--profile"]:
    profiled = in_format(sys.argv[2], "wag")
    profiled()
    with torch.profiler.profile() as profile:
        profiled()
    print(profile.key_averages().table(sort_by="self_cpu_time_total", row_limit=12))
else:
    full = step_with()
    print(f"{'':10}", *(f"{title:>16}" for title in SIDES))
    for name in FORMATS:
        print(f"{name:10}", *(f"{ratio(in_format(name, sides), full):15.2f}x" for sides in SIDES.values()))
    print(f"Muon at full precision: {ratio(step_with(optimizer='muon'), full):.2f}x AdamW's step")
