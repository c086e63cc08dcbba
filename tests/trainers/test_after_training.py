"""Quantizing, exporting and scoring a trained Llama."""

import json
import os

import pytest
import torch
from conftest import Project

import sweep_tool
from sweep_tool.trainers.llama.formats import format_named
from sweep_tool.trainers.llama_eval.quantizing import gptq_matrix
from sweep_tool.trainers.llama_eval.trained import Trained
from sweep_tool.trainers.torch_llama.formats import rounded

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("after training")]

PRETRAIN = """
params: {model: 13k, model.n_layers: 2, model.n_params: null, lr: 0.02, steps: 150, eval_tokens: 4096}
cases:
  - {trainer: torch_llama}
  - {trainer: jax_llama, tie_embeddings: true}
  - {trainer: torch_llama, w_bits: 4, steps: 20}
  - {trainer: torch_llama, w_format: mxfp4, a_format: int8, steps: 20}
metric: val_loss
"""
PTQ = 'from: {sweep: pretrain.yaml, where: "%s"}\ntrainer: llama_eval\nparams: {checkpoint: "${parent.dir}"}\n'
TEXT = "def naïve(x):\n\treturn x  # Ā"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("trained") / "project")
    runs = sweep_tool.launch(project.write("pretrain.yaml", PRETRAIN))
    project.ids = dict(zip(["plain", "jax", "weights", "activations"], runs.run_id, strict=True))
    yield project
    project.close()


def children(project, where, more=""):
    return sweep_tool.launch(project.write("sweep.yaml", PTQ % where + more + "\nmetric: val_loss"))


def test_without_quantization_the_loss_is_exactly_the_parents(trained):
    runs = children(trained, "True", "cases: [{w_bits: 16, w_format: none}]")
    assert list(runs.val_loss) == list(runs["parent.val_loss"]) and len(runs) == 4
    assert list(runs.bits_per_weight) == list(runs["parent.bits_per_weight"])


def test_gptq_beats_rounding_at_three_bits(trained):
    runs = children(trained, "steps == 150", "grid: {w_bits: [3], method: [rtn, gptq]}")
    rise = (runs.val_loss - runs["parent.val_loss"]).to_numpy().reshape(2, 2)
    assert (rise[:, 1] > 0).all() and (rise[:, 1] < 0.7 * rise[:, 0]).all()


@pytest.mark.parametrize(("name", "group_size"), [("int3", None), ("int4", 48), ("mxfp4", None), ("nvfp4", None)])
def test_gptq_keeps_to_the_formats_values_and_lowers_the_layers_error(name, group_size):
    generator, format = torch.Generator().manual_seed(0), format_named(name, group_size)
    weight = torch.randn(8, 160, generator=generator)
    inputs = torch.randn(999, 160, generator=generator) @ torch.randn(160, 160, generator=generator)
    nearest = rounded(weight, format, is_weight=True)
    assert torch.equal(gptq_matrix(weight, torch.eye(160).double(), format), nearest)  # there is nothing to make up for
    found = gptq_matrix(weight, (inputs.T @ inputs).double(), format)
    assert max(len(row[:16].unique()) for row in found) <= 2**format.element.bits - 1
    assert (inputs @ (found - weight).T).norm() < 0.85 * (inputs @ (nearest - weight).T).norm()


@pytest.mark.parametrize("kind", ["plain", "jax", "weights"])
def test_transformers_loads_an_export_and_gives_our_logits(trained, kind, tmp_path):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    trained.run("export", trained.ids[kind][:8], "-o", tmp_path / "model")
    tokenizer, theirs = (auto.from_pretrained(tmp_path / "model") for auto in (AutoTokenizer, AutoModelForCausalLM))
    tokens = tokenizer(TEXT).input_ids
    assert bytes(tokens) == TEXT.encode() and tokenizer.decode(tokens) == TEXT
    window = torch.tensor([[*tokens, *tokens][:33]])
    ours, seen = Trained.find(trained.store / trained.ids[kind] / "work").in_torch().model, []
    ours.loss = lambda x, _: (seen.append(x), None)
    ours(window)
    logits = (
        torch.nn.functional.rms_norm(seen[0], ours.norm.shape, ours.norm, 1e-5) @ getattr(ours, "head", ours.embed).T
    )
    torch.testing.assert_close(theirs(window[:, :-1]).logits, logits, atol=5e-5, rtol=1e-5)


def test_export_refuses_and_leaves_nothing(trained, tmp_path):
    refused = trained.run("export", trained.ids["activations"], "-o", tmp_path / "model", status=2)
    assert "rounds its activations" in refused.stderr and not os.listdir(tmp_path)
    assert "exists" in trained.run("export", trained.ids["plain"], "-o", trained.root, status=2).stderr


def test_the_real_harness_scores_a_quantized_model(trained):
    pairs = [("import", "os"), ("def __init__(self):\n    return", "self"), ("if x is not", "None")]
    lines = [json.dumps({"start": start, "ends": [end, "Q~Z^"[: len(end)]], "right": 0}) for start, end in pairs]
    trained.write("tasks/code.jsonl", "\n".join(lines))
    trained.write(
        "tasks/code.yaml",
        """
        task: code
        dataset_path: json
        dataset_kwargs: {data_files: {test: tasks/code.jsonl}}
        test_split: test
        output_type: multiple_choice
        doc_to_text: start
        doc_to_choice: ends
        doc_to_target: right
        metric_list: [{metric: acc}]
        """,
    )
    trained.write("ptq.yaml", PTQ % "steps == 150" + "grid: {w_bits: [3]}\nmetric: val_loss")
    scores = trained.write(
        "scores.yaml",
        """
        from: {sweep: ptq.yaml, where: not tie_embeddings}
        trainer: lm_eval
        params: {checkpoint: "${parent.dir}", tasks: code, include_path: tasks}
        metric: {name: code.acc, goal: max}
        """,
    )
    (row,) = sweep_tool.launch(scores).to_dict("records")
    assert (row["state"], row["code.acc"], row["w_bits"]) == ("done", 1, 3) and row["parent.val_loss"] > 0
