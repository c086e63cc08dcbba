"""The Llamas as a mixture of experts, and on mixed or repeated data."""

import json

import numpy as np
import pytest
import torch
from pytest import approx
from test_both_llamas import BASE, TEXT, engine, losses
from torch.utils.flop_counter import FlopCounterMode

import sweep_tool
from sweep_tool.peaks import peak_flops
from sweep_tool.trainers.llama.data import open_corpus
from sweep_tool.trainers.llama.engine import Hardware
from sweep_tool.trainers.llama.formats import format_named
from sweep_tool.trainers.llama.rounding import to_format
from sweep_tool.trainers.llama.settings import Settings
from sweep_tool.trainers.llama.speed import utilisation
from sweep_tool.trainers.llama.weights import counts
from sweep_tool.trainers.llama_eval.trained import Trained
from sweep_tool.trainers.protocol import validated
from sweep_tool.trainers.torch_llama import experts
from sweep_tool.trainers.torch_llama.formats import ARRAYS

pytestmark = pytest.mark.slow

PARTS = {name: {"kind": "stdlib", "part": name} for name in ("comments", "definitions", "statements")}


def settings(**changes):
    return validated(Settings, BASE | changes)


def flops_of_a_step(made):
    def of_grouped_product(left, right, *_, **__):  # which torch's counter does not know
        return 2 * left[-2] * left[-1] * right[-1]

    with FlopCounterMode(display=False, custom_mapping={torch.ops.aten._grouped_mm: of_grouped_product}) as counter:
        made.train_step(TEXT.batch(range(16)), 0.003)
    return counter.get_total_flops()


def test_only_the_active_experts_are_counted_and_computed():
    dense, mixed = engine("torch"), engine("torch", experts=8)
    shape, sizes = mixed.settings.model, counts(mixed.settings)
    routers = shape.n_layers * 8 * shape.width
    assert sizes.active == shape.n_params + routers
    assert sizes.total == sum(each.numel() for each in mixed.model.blocks.parameters()) + shape.width
    assert flops_of_a_step(mixed) - flops_of_a_step(dense) == approx(6 * routers * 16 * 32, rel=0.1)


def test_a_slice_of_a_card_has_its_share_of_the_peak():
    whole, part = (Hardware(0, 1, 1, name, "bf16") for name in ("NVIDIA H100", "NVIDIA H100 80GB HBM3 MIG 2g.20gb"))
    assert utilisation(settings(), part, 1e6) == approx(3.5 * utilisation(settings(), whole, 1e6))


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_no_token_is_dropped_when_all_want_the_same_experts_and_a_run_resumes_exactly(framework, tmp_path):
    made = engine(framework, experts=8, bits=8)
    alike = np.full((16, 33), 101)
    assert made.evaluate(alike) == approx(np.repeat(made.evaluate(alike)[0], 16))
    made.train_step(alike, 0.003)
    made.save(tmp_path, 1)
    again = engine(framework, experts=8, bits=8)
    assert again.restore(tmp_path, weights_only=False) == 1
    assert losses(again, 2) == losses(made, 2)


def test_the_balancing_loss_evens_out_the_experts():
    def imbalance(weight):
        made = engine("torch", experts=8, balance_loss=weight)
        losses(made, 40)
        tokens = torch.nn.functional.embedding(torch.from_numpy(TEXT.batch(range(16))[:, :-1]), made.model.embed)
        return made.model.blocks[0](tokens, made.model.turns)[1].item()

    assert imbalance(1.0) < 1.05 < imbalance(0.0)


def test_two_ranks_and_fsdp_train_as_one_and_transformers_loads_the_export(project, tmp_path):
    from transformers import AutoModelForCausalLM

    sources = {
        name: {"data": data, "weight": weight} for (name, data), weight in zip(PARTS.items(), [1, 0, 2], strict=True)
    }
    params = {"model": "7k", "lr": 0.01, "steps": 12, "experts": 4, "sources": sources, "unique_tokens": 2000}
    cases = [{"trainer.launcher.processes": 1}, {"trainer.launcher.processes": 2, "fsdp": True, "grad_accum": 2}]
    sweep = {"trainer": "torch_llama", "params": params | {"eval_tokens": 512}, "cases": cases}
    one, two = sweep_tool.launch(project.write("sweep.yaml", json.dumps(sweep))).to_dict("records")
    assert (one["n_active"], one["n_total"]) == (6984 + 96, 6984 + 96 + 3 * 24 * 64)
    assert one["epochs"] == approx(12 * 16 * 32 / 2000, rel=0.03)
    assert one["val_loss"] == approx(np.mean([one[f"val_loss.{name}"] for name in PARTS])) == approx(two["val_loss"])

    project.run("export", one["run_id"], "-o", tmp_path / "model")
    theirs, windows = AutoModelForCausalLM.from_pretrained(tmp_path / "model"), TEXT.batch(range(4))
    logits = theirs(torch.from_numpy(windows[:, :-1])).logits.transpose(1, 2)
    their_losses = torch.nn.functional.cross_entropy(logits, torch.from_numpy(windows[:, 1:]), reduction="none").mean(1)
    ours = Trained.find(project.store / one["run_id"] / "work").in_torch()
    assert type(theirs).__name__ == "MixtralForCausalLM"
    assert ours.evaluate(windows) == approx(their_losses.detach().numpy(), abs=1e-5)

    child = 'from: sweep.yaml\ntrainer: llama_eval\nparams: {checkpoint: "${parent.dir}", w_bits: 8, method: gptq}'
    quantized = sweep_tool.launch(project.write("ptq.yaml", child), limit=1).val_loss.dropna().item()
    assert quantized == approx(one["val_loss"], rel=1e-3) and quantized != one["val_loss"]


def test_sources_are_mixed_by_weight_whatever_their_order():
    sources = {"b": {"data": PARTS["comments"], "weight": 3}, "a": {"data": PARTS["definitions"], "weight": 1}}
    first, second = (open_corpus(settings(sources=dict(order(sources.items())))).train for order in (list, reversed))
    assert [first.locate(index)[0] for index in range(400)].count(1) == 300
    assert (first.batch(range(50)) == second.batch(range(50))).all()


def test_unique_tokens_are_repeated_in_new_orders_after_one_epoch_like_any_other():
    limited = open_corpus(settings(unique_tokens="3.2k")).train
    first, second = (limited.batch(range(start, start + 100)).tolist() for start in (0, 100))
    assert first == TEXT.batch(range(100)).tolist() and second != first and sorted(second) == sorted(first)
    with pytest.raises(SystemExit):
        open_corpus(settings(unique_tokens=10**9))


@pytest.mark.parametrize("name", ["mxfp4", "nvfp4"])
def test_unbiased_rounding_keeps_the_mean_where_the_usual_scale_saturates(name):
    generator = torch.Generator().manual_seed(0)
    x, noise = torch.randn(1024, generator=generator), torch.rand(8000, 1024, generator=generator)

    def bias(format):
        mean = to_format(x.expand_as(noise), format, ARRAYS, is_weight=False, noise=noise).mean(0)
        return ((mean - x).norm() / x.norm()).item()

    assert bias(settings(g_format=name, g_rounding="unbiased").formats["g"]) < 0.003 < bias(format_named(name)) / 2


def test_plain_experts_take_a_fixed_number_of_products_and_give_what_they_do_one_at_a_time():
    block = engine("torch", experts=64).model.blocks[0]
    tokens, chosen = torch.randn(16, BASE["model"]["width"], generator=torch.manual_seed(0)), torch.randint(64, (32,))
    assert block.routing.outputs is experts._in_one_product
    grouped, one_by_one = (way(tokens, chosen, block.experts, 2) for way in (block.routing.outputs, experts._outputs))
    weights = list(block.experts.parameters())
    gradients = (torch.autograd.grad(each.square().sum(), weights) for each in (grouped, one_by_one))
    torch.testing.assert_close(grouped, one_by_one)
    torch.testing.assert_close(*gradients)


def test_a_gpu_is_known_by_whole_words():
    assert [peak_flops(name) for name in ("NVIDIA RTX A1000", "NVIDIA A100-SXM4-80GB", "h100_80gb")] == [
        None,
        312e12,
        989e12,
    ]
