"""Run ids and command lines."""

import hashlib
import shutil

import pytest
from conftest import REPOSITORY

import sweep_tool

BASE = """
trainer:
  command: ["${python}", train.py]
  args: {lr: "${lr}", wd: "${wd}", seed: "${seed}", out: "${run.dir}", data: "${paths.data}", log: "${log}"}
  env: {A: 1, NOISE: x}
  defaults: {seed: 0}
  volatile: [log, NOISE]
  inputs: [settings.json]
params: {lr: 0.001, wd: 1, log: 10, unused: 1}
paths: {data: /data}
"""


@pytest.fixture
def run_id(project):
    project.write("settings.json", "{}")

    def find(*overrides, text=BASE):
        return sweep_tool.plan(project.write("sweep.yaml", text), overrides).run_id.item()

    return find


pytestmark = pytest.mark.filterwarnings("ignore:.*reaches no argument")


def test_the_recipe_is_pinned(run_id):
    recipe = (
        '{"args":{"data":"${paths.data}","lr":0.001,"out":"${run.dir}","wd":1},"command":["${python}","train.py"],'
        f'"env":{{"A":"1"}},"inputs":["{hashlib.sha256(b"{}").hexdigest()}"]}}'
    )
    assert run_id()[1:] == hashlib.sha256(recipe.encode()).hexdigest()[:15]
    assert run_id() == "dd527c5a45791c63"


@pytest.mark.parametrize(
    ("name", "digest"), [("quant_scaling", "0e56c630afd9c96e"), ("quant_scaling_c4", "ac90fc3fb60cdb4f")]
)
def test_the_released_main_sweeps_keep_their_ids(project, name, digest):
    file = project.write("sweep.yaml", (REPOSITORY / f"tests/releases/0.1/{name}.yaml").read_text())
    assert hashlib.sha256(" ".join(sweep_tool.plan(file).run_id).encode()).hexdigest()[:16] == digest


@pytest.mark.parametrize(
    "override",
    [
        *["lr=1e-3", "wd=1.0", "seed=0", "log=5", "unused=2", "name=other", "executor=slurm", "paths.data=/elsewhere"],
        *["trainer.env.NOISE=y", "trainer.env.A=1.0", "resources.gpus=4", "+trainer.args.extra=null", "metric=loss"],
        *["trainer.stop.grace=5m", "trainer.launcher=torchrun"],
    ],
)
def test_what_does_not_count(run_id, override):
    assert run_id(override) == run_id()


@pytest.mark.parametrize(
    "overrides",
    [
        *[
            ["lr=0.002"],
            ["wd=true"],
            ["wd='1'"],
            ["seed=1"],
            ["seed=false"],
            ["trainer.env.A=2"],
            ["trainer.version=2"],
        ],
        *[["trainer.command=[other]"], ["trainer.launcher=torchrun", "resources.gpus=2"]],
    ],
)
def test_what_counts(run_id, overrides):
    assert run_id(*overrides) != run_id()


def test_an_inputs_contents_count(project, run_id):
    before = run_id()
    project.write("settings.json", '{"stage": 3}')
    assert run_id() != before


def test_key_order_and_the_projects_place_do_not_count(project, run_id, tmp_path):
    before = run_id()
    assert run_id(text=BASE.replace('lr: "${lr}", wd: "${wd}"', 'wd: "${wd}", lr: "${lr}"')) == before
    shutil.copytree(project.root, tmp_path / "moved")
    assert sweep_tool.plan(tmp_path / "moved/sweep.yaml").run_id.item() == before


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--key=value", "--a=1e-05 --m.x=2 --list 1 b --yes=True --no=False --empty="),
        ("--key value", "--a 1e-05 --m.x 2 --list 1 b --yes True --no False --empty "),
        ("{style: --key value, booleans: switches}", "--a 1e-05 --m.x 2 --list 1 b --yes --empty "),
        ("key=value", 'a=1e-05 m.x=2 list=[1,"b"] yes=True no=False empty='),
        ("none", ""),
    ],
)
def test_flags(project, flags, expected):
    args = "{a: 1e-5, absent: null, m: {x: 2}, list: [1, b], yes: true, no: false, empty: ''}"
    path = project.write("sweep.yaml", f"trainer:\n  command: [go]\n  flags: {flags}\n  args: {args}")
    assert sweep_tool.plan(path).command.item() == ["go", *expected.split(" ") * bool(expected)]
