"""A step with 8 experts, beside a dense step with the same active parameters and transformers' Mixtral. One thread."""

import os
import statistics
import time

os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"

import torch
from transformers import MixtralConfig, MixtralForCausalLM

from sweep_tool.trainers.jax_llama.engine import JaxEngine
from sweep_tool.trainers.jax_llama.settings import JaxSettings
from sweep_tool.trainers.llama.data import open_data
from sweep_tool.trainers.llama.settings import Data
from sweep_tool.trainers.torch_llama.engine import TorchEngine
from sweep_tool.trainers.torch_llama.settings import TorchSettings

BATCH = open_data(Data(kind="stdlib"), seq_len=128, seed=0).train.batch(range(8))
GIVEN = {"model": {"n_layers": 2, "width": 256, "n_heads": 2}, "data": {"kind": "stdlib"}, "steps": 99, "lr": 1e-3}
GIVEN |= {"batch_size": 8, "seq_len": 128, "device": "cpu"}
torch.set_num_threads(1)


def step_of(engine):
    return lambda: engine.train_step(BATCH, 1e-4).loss


def mixtral_step():
    shape = {"num_hidden_layers": 2, "hidden_size": 256, "num_attention_heads": 2, "num_key_value_heads": 2}
    config = MixtralConfig(vocab_size=256, intermediate_size=384, use_cache=False, output_router_logits=True, **shape)
    model, tokens = MixtralForCausalLM(config), torch.from_numpy(BATCH[:, :-1])
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)

    def step():
        model(tokens, labels=tokens).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return step


steps = [
    *(step_of(TorchEngine(TorchSettings(experts=experts, **GIVEN))) for experts in (1, 8)),
    mixtral_step(),
    *(step_of(JaxEngine(JaxSettings(experts=experts, **GIVEN))) for experts in (1, 8)),
]
times = [[] for _ in steps]
for _ in range(15):  # in turns, so that a busy moment slows all of them
    for step, seconds in zip(steps, times, strict=True):
        step()  # warms the caches, as the step before does in training
        start = time.process_time()
        step()
        seconds.append(time.process_time() - start)
dense, mixed, theirs, dense_jax, mixed_jax = map(statistics.median, times)
print(f"PyTorch: {mixed / dense:.2f}x a dense step, and {mixed / theirs:.2f}x the time of transformers' Mixtral")
print(f"JAX: {mixed_jax / dense_jax:.2f}x a dense step")
