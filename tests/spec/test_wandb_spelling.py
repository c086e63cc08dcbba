"""A W&B sweep file gives the script the words that W&B's own agent would."""

import pytest
import yaml

import sweep_tool
from sweep_tool.choose.registry import make_plan
from sweep_tool.planning.command import filled_args

PARAMETERS = r"""
  tokens: {value: 3B}
  flag: {value: yes}
  off_: {value: off}
  nothing: {value: null}
  octal: {value: 010}
  rate: {value: !!float 1e-4}
  count: {value: !!int "3"}
  mixed: {values: [0, 0.5]}
  whole: {value: 1.0}
  text: {value: "a,b=${c}"}
  missing: {value: "???"}
  items: {value: [1, a, {b.c: true}]}
  optim: {value: adam}
  optim.lr: {value: 2}
  +extra: {value: 1}
  extra: {value: 2}
  data/path: {value: x}
  data_path: {value: y}
  layers[0]: {value: 4}
  db@backup: {value: z}
  trainer: {parameters: {max.epochs: {value: 3}, inner: {parameters: {run: {value: false}}}}}
"""
MACROS = "args args_no_equals args_no_hyphens args_no_boolean_flags args_json args_append_hydra args_override_hydra"


def first_values(parameters):
    return {
        name: first_values(spec["parameters"]) if "parameters" in spec else spec.get("values", [spec.get("value")])[0]
        for name, spec in parameters.items()
    }


@pytest.mark.slow
@pytest.mark.xdist_group("wandb_agent")  # so that only one test process pays for its import
@pytest.mark.parametrize("macro", MACROS.split())
def test_the_words_are_the_agents(project, macro):
    from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

    project.write("sweep.yaml", f"method: grid\ncommand: [echo, '${{{macro}}}']\nparameters:{PARAMETERS}")
    values = first_values(yaml.safe_load(PARAMETERS))
    theirs = create_sweep_command_args({"args": {name: {"value": value} for name, value in values.items()}})
    assert sweep_tool.plan(project.file).command[0] == ["echo", *theirs[macro]]
    assert filled_args(make_plan(project.file).points[0].run, {}) == values  # which ${args_json_file} holds


def test_overrides_add_and_remove_parameters(project):
    project.write("sweep.yaml", "method: grid\ncommand: [echo, '${args}']\nparameters: {a: {value: 1}, b: {value: 2}}")
    assert sweep_tool.plan(project.file, ["~a", "+c.d=3", "b=4"]).command.item() == ["echo", "--b=4", "--c.d=3"]


@pytest.mark.parametrize(
    ("text", "message"), [("!!float x", "'x' is no float"), ("!!set {a}", "!!set is not supported")]
)
def test_other_tags_are_refused(project, text, message):
    with pytest.raises(sweep_tool.SweepError, match=message):
        sweep_tool.plan(project.toy(f"params: {{a: {text}}}"))
