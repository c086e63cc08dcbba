"""Programs that are built on Hydra, against Hydra itself."""

import json

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st

import sweep_tool
from sweep_tool.planning.command import spell
from sweep_tool.spec.schema.trainer import Flags

APP = """
import json, os, hydra
from omegaconf import OmegaConf
OmegaConf.register_new_resolver("twice", lambda x: 2 * x)

@hydra.main(config_path="conf", config_name="config", version_base="1.1")
def main(cfg):
    json.dump(OmegaConf.to_container(cfg, resolve=True), open("seen.json", "w"))
    print("loss", cfg.optim.lr)
main()
"""
TEXTS = st.text(st.sampled_from(list("a1e.,=' \"\\[]{}()/:é-")), max_size=6) | st.sampled_from(["null", "True", "1e3"])
VALUES = st.recursive(TEXTS | st.integers() | st.booleans() | st.floats(allow_nan=False), st.lists, max_leaves=4)


def as_hydra_reads(word):
    (override,) = OverridesParser.create().parse_overrides([word])
    assert not override.is_sweep_override()
    return override.value()


@given(VALUES)
def test_the_style_hydra_keeps_every_value_and_type(value):
    (word,) = spell({"key": value}, Flags(style="hydra"))
    assert repr(as_hydra_reads(word)) == repr(value)


@pytest.mark.parametrize("style", ["key=value", "+key=value", "++key=value"])
def test_key_value_quotes_only_what_hydra_would_refuse(style):
    for value in ["base/epoch=3-step=90.ckpt", "a,b", "it's", "range(3)", " x", "é", [{"a": "b,c"}]]:
        assert as_hydra_reads(*spell({"key": value}, Flags(style=style, quote=True))) == value
    for word in ["true", "3.10", "[1,2]", "'a,b'", "a b", "${other}"]:
        assert spell({"key": word}, Flags(style=style, quote=True)) == [style.replace("value", word)]


@pytest.fixture
def app(project):
    project.write("train.py", APP)
    project.write("conf/config.yaml", "defaults: [{optim: sgd}, {trainer: short}, {net/head: one}, _self_]\nname: x")
    project.write("conf/optim/sgd.yaml", "lr: 1")
    project.write("conf/optim/adamw.yaml", "lr: 2\neps: ${twice:${.lr}}")
    project.write("conf/optim/muon.yaml", "lr: 3")
    for name, epochs in {"short": 1, "long": 9}.items():
        project.write(f"conf/trainer/{name}.yaml", f"epochs: {epochs}")
    for name in ("one", "two"):
        project.write(f"conf/net/head/{name}.yaml", f"kind: {name}")
    return project


def test_a_script_that_does_not_use_hydra_gets_no_quotes(app):
    app.write("sweep.yaml", "trainer: {command: [python, train.py], flags: key=value}\nparams: {a: 'b,c'}")
    assert sweep_tool.plan(app.file).command.item()[-1] == "a='b,c'"
    app.write("train.py", "import sys")
    assert sweep_tool.plan(app.file).command.item()[-1] == "a=b,c"


def test_init_adopts_an_app_without_an_edit(app):
    typed = ["optim=adamw", "trainer=long", "trainer.epochs=5", "net/head=two", "+extra='a,b'", "hydra.run.dir=out"]
    app.run("init", "-o", "sweep.yaml", "--", "python", "train.py", *typed)
    app.extra = ["optim=adamw,muon", "+name='007'"]
    app.launch()
    rows = app.rows()
    assert [(row["optim"], row["loss"], row["caveat"]) for row in rows] == [("adamw", 2, ""), ("muon", 3, "")]
    assert json.loads((app.store / rows[0]["run_id"] / "work/seen.json").read_text()) == {
        "optim": {"lr": 2, "eps": 4},
        "trainer": {"epochs": 5},
        "net": {"head": {"kind": "two"}},
        "name": "007",
        "extra": "a,b",
    }
    assert "optim.lr=0.5" in sweep_tool.plan(app.file, ["optim.lr=0.5"]).command.item()


def test_an_adopted_app_gets_a_choice_under_a_package_as_it_is(app):
    app.write("conf/config.yaml", "defaults: [{optim: sgd}, {optim@gan.critic: sgd}]")
    app.run("init", "-o", "sweep.yaml", "--", "python", "train.py", "optim=muon")
    app.extra = ["optim@gan.critic=adamw"]
    app.launch()
    (row,) = app.rows()
    assert json.loads((app.store / row["run_id"] / "work/seen.json").read_text())["gan"]["critic"]["lr"] == 2


def test_where_sweep_composes_an_experiment_may_override_any_group(app):
    text = "# @package _global_\ndefaults: [{override /trainer: long}, {override /optim: muon}]\nn: ${trainer.epochs}"
    app.write("conf/experiment/first.yaml", text)
    app.write("sweep.yaml", "trainer: {command: [echo]}\nparams: {experiment: first}")
    assert set(sweep_tool.plan(app.file).command.item()) == {"echo", "--trainer.epochs=9", "--optim.lr=3", "--n=9"}


def test_a_choice_may_have_a_suffix_or_a_folder_and_an_overridden_resolver_is_no_obstacle(app):
    app.write("conf/optim/old/lion.yaml", "lr: 4")
    app.write("sweep.yaml", "trainer: {command: [echo]}\ngrid: {optim: [muon.yaml, old/lion]}")
    plan = sweep_tool.plan(app.file)
    assert list(plan.optim) == ["muon", "old/lion"]
    assert sweep_tool.plan(app.file, ["optim=adamw", "optim.eps=1"])["optim.eps"].item() == 1
    with pytest.raises(sweep_tool.SweepError, match="conf: false"):
        sweep_tool.plan(app.file, ["optim=adamw"])


def test_an_empty_file_is_a_warning(app):
    app.write("conf/optim/blank.yaml", "# to do")
    app.write("sweep.yaml", "trainer: {command: [echo]}\ngrid: {optim: [sgd, blank]}")
    assert app.look("plan")["warnings"] == ["conf/optim/blank.yaml: is empty, so picking it sets nothing"]


@pytest.mark.parametrize(("value", "is_folder"), [("baseline", False), ("runs/baseline", True)])
def test_init_tells_a_runs_name_from_its_folder(project, value, is_folder):
    project.run("init", "-o", "sweep.yaml", "--", "python", "train.py", f"--run={value}")
    assert ("${run.dir}" in project.file.read_text()) == is_folder
