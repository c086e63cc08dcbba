"""The PyTorch trainer: its model, its settings, and resuming."""

import os
import signal

import pytest
import torch
import yaml
from conftest import REPOSITORY, until

import sweep_tool
from sweep_tool.choose.registry import make_plan
from sweep_tool.trainers.llama.schedule import learning_rate
from sweep_tool.trainers.llama.settings import Shape
from sweep_tool.trainers.torch_llama.model import Llama
from sweep_tool.trainers.torch_llama.settings import TorchSettings

TINY = {"n_layers": 2, "width": 32, "n_heads": 2, "mlp_multiple": 16, "hadamard_block": 16, "init": "fan_in"}


def settings(**changes):
    return TorchSettings(**{"model": TINY, "data": {"kind": "stdlib"}, "steps": 100, "lr": 0.01} | changes)


def model(**changes):
    return Llama(settings(**changes), torch.device("cpu"))


WINDOWS = torch.randint(256, (4, 33), generator=torch.Generator().manual_seed(0))


def test_the_parameter_count_is_the_formula():
    counted = sum(p.numel() for name, p in model().named_parameters() if name not in ("embed", "head"))
    assert counted == settings().model.n_params == 2 * (4 * 32**2 + 3 * 32 * 96 + 2 * 32) + 32


@pytest.mark.parametrize("path", sorted(REPOSITORY.glob("conf/model/*.yaml")), ids=lambda path: path.stem)
def test_packaged_models_carry_their_true_count(path):
    values = yaml.safe_load(path.read_text())
    assert Shape(**{name: values[name] for name in Shape.model_fields}).n_params == values["n_params"]


def test_packaged_defaults_are_the_trainers():
    packaged = yaml.safe_load((REPOSITORY / "conf/trainer/shared/llama.yaml").read_text())["defaults"]
    own = {name: field.default for name, field in TorchSettings.model_fields.items()}
    assert packaged.pop("model").items() <= {name: f.default for name, f in Shape.model_fields.items()}.items()
    assert packaged.pop("data") == {"kind": "stdlib"}
    assert packaged.pop("sources") is None  # which passes nothing
    assert packaged.pop("g_rounding") == "stochastic"  # which only runs without g_format get, and which keeps their ids
    assert packaged.items() <= own.items()


@pytest.mark.parametrize("bits", [{"bits": 4}, {"w_bits": 4}, {"a_bits": 4}])
def test_the_half_hadamard_form_matches_the_full_one(bits):
    half, full = (
        model(quantizer=kind, **bits)(WINDOWS)[0].item() for kind in ("half_hadamard_trust", "hadamard_trust")
    )
    assert half == pytest.approx(full, abs=2e-3)
    assert half != model()(WINDOWS)[0].item()


def test_warm_up_and_cosine():
    rates = [learning_rate(settings(), done) for done in range(100)]
    assert (rates[0], rates[5], rates[54], rates[99]) == pytest.approx((1e-4, 0.00505, 0.0055, 0.001))
    assert rates[:10] == sorted(rates[:10])
    assert rates[10:] == sorted(rates[10:], reverse=True)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["+trainer.args.lerning=1"], "lerning: unknown setting"),
        (["bits=12"], "bits=12: must be 1, 2"),
        (["bits=1", "quantizer=lsq"], "lsq is not defined at 1 bit"),
        (["bits=4", "model.hadamard_block=128"], "divides the widths 24 and 64"),
        (["model.width=48"], "n_params is 6,984, but this model has 27,792"),
    ],
)
def test_it_refuses_what_it_cannot_honour(project, overrides, message):
    project.write("sweep.yaml", "trainer: torch_llama\nparams: {model: 7k, lr: 0.01, steps: 10}")
    assert message in project.launch(*overrides, status=2).stderr


@pytest.mark.slow
def test_it_refuses_a_gpu_that_it_cannot_use(project):
    project.write("sweep.yaml", "trainer: torch_llama\nparams: {model: 7k, lr: 0.01, steps: 10}")
    assert "cannot use this run's GPU" in project.launch("trainer.env.CUDA_VISIBLE_DEVICES=99", status=1).stdout


@pytest.mark.parametrize("quantizer", ["half_hadamard_trust", "lsq"])
@pytest.mark.slow
def test_a_resumed_run_has_the_losses_of_an_unbroken_one(project, quantizer):
    project.write(
        "sweep.yaml",
        f"""
        trainer: torch_llama
        params: {{model: 7k, lr: 0.01, steps: 400, bits: 4, quantizer: {quantizer}, log_every: 1}}
        metric: val_loss
        """,
    )
    launch = project.background()
    until(lambda: any(path.stat().st_size for path in project.store.glob("*/*/metrics.jsonl")))
    os.killpg(launch.pid, signal.SIGINT)
    assert launch.wait(60) == 130
    assert 0 < project.rows()[0]["loss_step"] < 400
    project.launch()
    project.launch("trainer.version=unbroken")
    resumed, unbroken = (sweep_tool.curves(project.file, words) for words in ([], ["trainer.version=unbroken"]))
    assert resumed[["step", "loss", "val_loss"]].equals(unbroken[["step", "loss", "val_loss"]])
    (row,) = project.rows()
    assert (row["attempts"], len(row["data_version"])) == (2, 12)
    assert row["val_loss"] < 2.6
    assert "steps 1 to" not in project.run("logs", row["run_id"]).stdout


def test_gradients_round_without_bias_by_default_and_older_runs_keep_their_ids(project):
    project.write("sweep.yaml", "trainer: torch_llama\nparams: {model: 13k, steps: 20, lr: 0.01}")
    runs = [
        make_plan(project.file, overrides).points[0].run
        for overrides in ([], ["+g_format=mxfp4"], ["+g_format=mxfp4", "+g_rounding=stochastic"])
    ]
    assert [run.trainer.args["g_rounding"] for run in runs] == ["stochastic", "unbiased", "stochastic"]
    assert (runs[0].id, runs[2].id) == ("acd88a304fb9454d", "cf2ef7a4db7bf141") and runs[1].id != runs[2].id
