"""`trainer.config`."""

import json
import tomllib

import pytest
import yaml

from sweep_tool.planning.config_file import as_json, with_changes

FILES = {
    "base.yaml": ("optim:\n  lr: 0.1\n  betas: [0.9, 0.95]\nname: a\n", yaml.safe_load),
    "base.toml": ('name = "a"  # mine\n[optim]\nlr = 0.1\nbetas = [0.9, 0.95]\n', tomllib.loads),
    "base.json": ('{"optim": {"lr": 0.1, "betas": [0.9, 0.95]}, "name": "a"}', json.loads),
}


@pytest.mark.parametrize("name", FILES)
def test_only_the_given_keys_change(name):
    text, read = FILES[name]
    changed = with_changes(name, text, {"optim.lr": 1e-5, "optim.betas.1": 0.99, "+new.text": "no: 1e-5"})
    assert read(changed) == {"optim": {"lr": 1e-5, "betas": [0.9, 0.99]}, "name": "a", "new": {"text": "no: 1e-5"}}


def test_yaml_keeps_its_tags_and_spellings_and_changes_as_it_would_by_hand():
    text = "lr: &lr 0.1\npeak: *lr\neps: 1e-8\nid: '1e-8'\nnet: !Net {}\na: &a {x: 1}\nb: *a\nc: {<<: *a}\n"
    changed = with_changes("a.yaml", text, {"lr": 0.2, "b.x": 2, "c.x": 3})
    assert "eps: 1e-8\nid: '1e-8'\nnet: !Net {}" in changed
    values = yaml.safe_load(changed.replace("!Net", ""))
    assert [values["peak"], *(values[name]["x"] for name in "abc")] == [0.2, 1, 2, 3]


def test_json_is_yaml_too():
    values = {"a": 1e-5, "b": [-1e22, 2.5e-7], "c": "1e-05"}
    assert yaml.safe_load(as_json(values)) == json.loads(as_json(values)) == values


def test_init_sweeps_a_trainer_that_reads_only_a_file(project):
    project.write("base.toml", 'out_dir = "out"\n[optim]\nlearning_rate = 0.1\nwd = 3\n')
    code = "c = tomllib.load(open(sys.argv[1], 'rb'))\nprint({'loss': c['optim']['learning_rate'] + c['optim']['wd']})"
    project.write("train.py", f"import sys, tomllib\n{code}\nopen(c['out_dir'] + '/here', 'w')")
    project.run("init", "-o", "sweep.yaml", "--", "python", "train.py", "base.toml")
    project.extra = ["lr=1,2"]
    project.launch()
    assert [row["loss"] for row in project.rows()] == [4, 5]
    assert len(list(project.store.glob("*/work/here"))) == 2
    refusal = project.launch("+trainer.args.optim.w_d=1", status=2).stderr
    assert "base.toml has no key 'optim.w_d'; did you mean 'optim.wd'?" in refusal
    project.write("base.toml", (project.root / "base.toml").read_text().replace("3", "4"))
    assert project.states() == ["new", "new"]
