"""conf/ gives the values that Hydra itself gives."""

import itertools

import hydra
import pytest
from omegaconf import OmegaConf

import sweep_tool
from sweep_tool import SweepError
from sweep_tool.choose.registry import make_plan

FILES = {
    "net/base.yaml": "act: gelu\nnorm: {kind: rms, eps: 1e-5}\nbias: no\nlayers: [1, 2]\nwidth: ???\noctal: 010",
    "net/small.yaml": "defaults: [base, {attention: plain}, _self_]\nwidth: 64\nhidden: ${.width}\nnorm: {eps: 1e-6}",
    "net/large.yaml": """
        defaults:
          - _self_
          - base
          - attention: flash
          - /optim@inner.optim: sgd
          - optional extra: absent
        width: 2000
        context: 2e3
        act: overridden by base
        tag: w${net.width}-${net.norm.kind}-${net.layers[1]}
        """,
    "net/attention/plain.yaml": "heads: 4\nsize: ${..width}",
    "net/attention/flash.yaml": "# @package net.kernels\nname: flash\nwhole: ${net.norm}",
    "optim/adam.yaml": "lr: 3e-4\nbetas: [0.9, 0.95]\nby_name: ${net.${which}}",
    "optim/sgd.yaml": "lr: 0.1\nhome: ${oc.env:NOT_SET_ANYWHERE,nowhere}\nkept: \\${literal}\nsel: ${oc.select:nope,3}",
    "recipe/quick.yaml": "# @package _global_\nwhich: act\noptim: {lr: 0.5}\nnet: {layers: [7, 8, 9]}",
    "recipe/slow.yaml": "# @package _global_\ndefaults: [quick, _self_]\nwhich: bias\nseed: 1_000",
}


def composed_by_hydra(project, choices):
    project.write("conf/config.yaml", "defaults: [_self_, {net: '???'}, {optim: '???'}, {recipe: '???'}]")
    with hydra.initialize_config_dir(str(project.root / "conf"), version_base="1.3"):
        return OmegaConf.to_container(hydra.compose("config", choices), resolve=True)


def planned(project, text, *overrides):
    for name, content in FILES.items():
        project.write(f"conf/{name}", content)
    plan = make_plan(project.write("sweep.yaml", "trainer: {command: [x]}\n" + text), overrides)
    return [point.run.trainer.args for point in plan.points]


def unescaped(args):
    return eval(repr(args).replace("${$}{", "${"))


def test_every_combination_equals_hydras(project):
    groups = {"net": ["small", "large"], "optim": ["adam", "sgd"], "recipe": ["quick", "slow"]}
    ours = planned(project, f"grid: {groups}")
    assert len(ours) == 8
    for args, names in zip(ours, itertools.product(*groups.values()), strict=True):
        assert unescaped(args) == composed_by_hydra(project, [f"{g}={n}" for g, n in zip(groups, names, strict=True)])


@pytest.mark.parametrize("key", ["net/attention", "net.attention"])
def test_a_nested_group_replaces_its_parents_default(project, key):
    (ours,) = planned(project, "params: {net: small, optim: adam, recipe: quick}", f"{key}=flash")
    assert ours == composed_by_hydra(project, ["net=small", "optim=adam", "recipe=quick", "net/attention=flash"])


def test_the_projects_conf_comes_before_the_packaged_one(project):
    project.write("conf/model/7k.yaml", "width: 1")
    assert [args["model"]["width"] for args in planned(project, "grid: {model: [7k, 28k]}")] == [1, 48]


def test_a_trainers_defaults_are_not_hydras(project):
    project.write("conf/trainer/mine.yaml", "command: [x]\nargs: {seed: '${seed}'}\ndefaults: {seed: 5}")
    (point,) = make_plan(project.write("sweep.yaml", "trainer: mine")).points
    assert point.run.trainer.args == {"seed": 5}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("command: [x]\nflag: none", "conf/trainer/mine.yaml:2: flag: unknown key; did you mean 'flags'?"),
        ("command: [x]\nargs:\n  a: ${absent}", "conf/trainer/mine.yaml:3: args.a: 'absent' has no value"),
        ("defaults: [absent]", "Could not load 'trainer/absent'"),
        ("defaults: [mine]", "without end"),
        ("command: ['${now:%H}']", "the resolver 'now' is not supported"),
    ],
)
def test_faults_in_conf_name_their_file(project, content, expected):
    project.write("conf/trainer/mine.yaml", content)
    with pytest.raises(SweepError) as caught:
        make_plan(project.write("sweep.yaml", "trainer: mine"))
    assert expected in str(caught.value)


def test_the_sweeps_own_pick_wins_over_a_files_override(project):
    project.write("conf/recipe/linked.yaml", "# @package _global_\ndefaults: [quick, {override /optim: sgd}]")
    (ours,) = planned(project, "params: {net: small, optim: adam, recipe: linked}")
    assert ours == composed_by_hydra(project, ["net=small", "optim=adam", "recipe=linked"])
    assert "betas" in ours["optim"]


QUICK = ["net=large", "optim=adam", "recipe=quick"]


@pytest.mark.parametrize(
    "choice", ["optim@net.inner.optim=adam", "+optim@spare=sgd", "+net/attention@net.second=plain"]
)
def test_a_group_may_be_chosen_under_a_package(project, choice):
    (ours,) = planned(project, "params: {net: large, optim: adam, recipe: quick}", choice)
    assert unescaped(ours) == composed_by_hydra(project, [*QUICK, choice])


@pytest.mark.parametrize(
    ("default", "section"),
    [
        ("???", "grid: {optim@gan.critic: [adam, sgd]}"),
        ("sgd", "grid: {index: [0, 1]}\nderive: {optim@gan.critic: \"'sgd' if index else 'adam'\"}"),
    ],
)
def test_a_choice_under_a_package_can_be_swept_and_is_a_column(project, default, section):
    project.write("conf/optim/adam.yaml", "lr: 1")
    project.write("conf/optim/sgd.yaml", "lr: 2")
    project.write("conf/gan/small.yaml", f"defaults: [{{/optim@critic: '{default}'}}]")
    trainer = "trainer: {command: [x], args: {lr: '${gan.critic.lr}'}}"
    plan = sweep_tool.plan(project.write("sweep.yaml", f"{trainer}\nparams: {{gan: small}}\n{section}"))
    assert list(plan["optim@gan.critic"]) == ["adam", "sgd"]
    assert [command[-1] for command in plan.command] == ["--lr=1", "--lr=2"]


def test_a_package_that_no_defaults_list_has_is_an_ordinary_key(project):
    (ours,) = planned(project, "params: {optim@theirs: sgd}")
    assert ours == {"optim@theirs": "sgd"}
