"""What `plan` finds wrong with the built-in trainers' settings."""

import subprocess
import sys

import pytest

import sweep_tool

SWEEP = "trainer: torch_llama\nparams:\n  model: 7k\n  lr: 0.01\n  steps: 10\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("bits: fp8", "sweep.yaml:6: params.bits: must be 1, .* or 16, not 'fp8'; a format such as fp8_e4m3 goes in"),
        ("optimizer: moun", "params.optimizer: must be 'adamw', 'lion' or 'muon'"),
        ("warmup_steps: 11", "10 steps are too few"),
        ("init_from: nowhere", "params.init_from: there is no folder nowhere"),
        ("grad_accum: 3", "16 is no multiple of 1 devices x grad_accum"),
        ("bits: 4\n  w_format: mxfp4", "cannot be mixed"),
    ],
)
def test_a_wrong_setting_is_one_error_before_anything_is_written(project, line, message):
    project.write("sweep.yaml", f"{SWEEP}  {line}\ngrid: {{seed: [0, 1]}}")
    for call in (sweep_tool.plan, sweep_tool.launch):
        with pytest.raises(sweep_tool.SweepError, match=message) as raised:
            call(project.file)
        assert len(raised.value.problems) == 1 and not project.store.exists()


@pytest.mark.parametrize("trainer", ["torch_llama", "jax_llama"])
def test_no_framework_is_imported_for_it(project, trainer):
    project.write("sweep.yaml", SWEEP)
    command = [sys.executable, "-X", "importtime", "-m", "sweep_tool", "plan", "sweep.yaml", f"trainer={trainer}"]
    done = subprocess.run([*command, "steps=0"], capture_output=True, text=True)
    assert done.returncode == 2 and "must be greater than 0" in done.stderr
    assert not {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()} & {"torch", "jax", "numpy"}


def test_absent_data_stop_a_launch_but_not_a_plan(project):
    project.write("sweep.yaml", SWEEP + "  data: c4\npaths: {c4: data}")
    assert "there is no file" in project.look("plan")["warnings"][0]
    with pytest.raises(sweep_tool.SweepError, match="there is no file"):
        sweep_tool.launch(project.file)


def test_twins_are_pointed_out_with_cases_that_keep_the_other_runs(project):
    project.write("sweep.yaml", SWEEP + "grid: {seed: [0, 1], bits: [3, 4, 16], quantizer: [ste, half_hadamard_trust]}")
    before = project.look("plan")
    (warning,) = before["warnings"]
    assert "quantizer cannot matter" in warning and "save 2 of the runs" in warning
    project.write("sweep.yaml", SWEEP + "grid: {seed: [0, 1]}\n" + warning[warning.index("cases: ") :])
    after = project.look("plan")
    assert after["warnings"] == [] and len(after["runs"]) == 10
    assert {run["id"] for run in after["runs"]} < {run["id"] for run in before["runs"]}
