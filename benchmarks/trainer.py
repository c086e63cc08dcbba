"""Tokens a second of the PyTorch trainer beside transformers' Llama, and the cost of 4 bits. One CPU thread."""

import statistics
import time

import numpy as np
import torch
from transformers import LlamaConfig, LlamaForCausalLM

from sweep_tool.trainers.torch_llama.engine import TorchEngine
from sweep_tool.trainers.torch_llama.settings import TorchSettings

SHAPE = {"n_layers": 2, "width": 256, "n_heads": 2}
BATCH_SIZE, SEQ_LEN = 8, 128
TOKENS = BATCH_SIZE * SEQ_LEN
BATCH = np.random.default_rng(0).integers(256, size=(BATCH_SIZE, SEQ_LEN + 1))
torch.set_num_threads(1)


def our_step(bits):
    """Return a function that takes one training step."""
    given = {"data": {"kind": "stdlib"}, "steps": 99, "lr": 1e-3, "device": "cpu"}
    engine = TorchEngine(TorchSettings(model=SHAPE, bits=bits, batch_size=BATCH_SIZE, seq_len=SEQ_LEN, **given))
    return lambda: engine.train_step(BATCH, 1e-4)


def transformers_step():
    """Return a function that takes one training step of the same model in transformers."""
    shape = {"num_hidden_layers": 2, "hidden_size": 256, "num_attention_heads": 2, "intermediate_size": 768}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=256, use_cache=False, attn_implementation="sdpa", **shape))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    tokens = torch.from_numpy(BATCH[:, :-1])

    def step():
        model(tokens, labels=tokens).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return step


steps = {"transformers": transformers_step(), "full precision": our_step(bits=16), "4 bits": our_step(bits=4)}
times = {name: [] for name in steps}
for _ in range(40):  # in turns, so that a busy moment slows all three
    for name, step in steps.items():
        step()  # warms the caches, as the step before does in training
        start = time.perf_counter()
        step()
        times[name].append(time.perf_counter() - start)
theirs, full, quantized = (statistics.median(seconds) for seconds in times.values())
print(
    f"tokens a second: transformers {TOKENS / theirs:,.0f}, "
    f"ours {TOKENS / full:,.0f}, at 4 bits {TOKENS / quantized:,.0f}"
)
print(f"full precision: {theirs / full:.2f}x transformers' speed")
print(f"a 4-bit half-Hadamard trust step: {quantized / full:.2f}x a full-precision one")
