"""Sweeps that are planned in GPU-hours: what a worker times, and what `target`, `plan` and `fit -o` make of it."""

import pytest
import yaml
from pytest import approx

from sweep_tool.choose.timing import Finished, Times
from sweep_tool.roles.guessing import resolve
from sweep_tool.store.records import Timed

pytestmark = pytest.mark.slow

SLOW_TO_START = """
import json, os, time
run = json.load(open(os.environ["SWEEP_CONFIG"]))
time.sleep(2)
for step in range(1, run["steps"] + 1):
    time.sleep(0.1)
    loss = 1.7 + 400 / run["n_params"]**0.34 + 410 / run["tokens"]**0.28
    print(json.dumps({"step": step, "loss": loss}), file=open(os.environ["SWEEP_METRICS"], "a"))
"""
REPORTS_ITS_HOURS = r"""
trainer:
  command: [awk, 'BEGIN {
    print "loss", 1.7 + 400 / (${n_params} * (${bits} == 8 ? 0.97 : 1))^0.34 + 410 / ${tokens}^0.28,
      "hours", 6 * ${n_params} * ${tokens} / (${bits} == 8 ? 6.4e14 : 4e14) / 3600}']
  args: {}
  metrics: {patterns: ['loss (?P<loss>\S+) hours (?P<billed>\S+)']}
roles: {billed: gpu_hours}
grid: {n_params: [50M, 100M, 200M, 400M, 800M], tokens: [1B, 4B, 16B], bits: [8, 16]}
fit: {variables: [bits], price: 2}
target: {at: {gpus: 64, days: 2}, parallel: 4}
budget: {runs: 12}
metric: loss
"""


def test_a_worker_times_the_steps_without_the_start_up(project):
    project.write("train.py", SLOW_TO_START)
    project.write(
        "sweep.yaml",
        """
trainer: {command: ["${python}", -S, train.py], flags: none}
zip: {n_params: [10M, 20M, 40M, 20M], tokens: [4B, 2B, 1B, 3B]}
derive: {steps: n_params * tokens // 10**15}
executor: {slots: 4}
metric: loss
""",
    )
    project.launch()
    (found,) = project.json("fit", "--predict", "N=20M,D=20B")["predictions"]
    assert 3600 * found["hours"] == approx(400 * 0.1, rel=0.25) and "gpu_hours" not in found
    assert "--gpu-flops" in project.sweep("fit", "--gpu-hours", "10", status=2).stderr


def test_a_target_in_days_gets_the_faster_precision_and_a_file_that_asks_for_its_time(project):
    project.write("sweep.yaml", REPORTS_ITS_HOURS)
    assert "gpus=64 days=2" in project.launch("--yes").stdout
    (target,) = project.look("status")["targets"]
    assert target["recipe"]["bits"] == 8 and (target["gpu_hours"], target["money"]) == approx((3072, 6144))
    assert 6 * target["n_params"] * target["tokens"] / 6.4e14 / 3600 == approx(3072, rel=0.15)
    assert "2 days on 64 GPUs" in project.sweep("fit", "--days", "2", "--gpus", "64").stdout

    project.sweep("fit", "-o", "big.yaml")
    resources = yaml.safe_load((project.root / "big.yaml").read_text())["resources"]
    assert (resources["nodes"], resources["gpus"]) == (8, 8)
    assert int(resources["time"].removesuffix("h")) == approx(target["hours_high"], abs=2)


def test_budgets_and_estimates_go_by_each_runs_own_speed():
    points = [{"n_params": size, "bits": bits} for size in (1e8, 2e8, 4e8) for bits in (8, 16)]
    hours = [1e19 / {8: 8e14, 16: 4e14}[each["bits"]] / 3600 for each in points]
    runs = [
        Finished(point, 1e19, Timed(each, 1, "H100"), each + 0.5) for point, each in zip(points, hours, strict=True)
    ]
    times = Times(resolve({"n_params": [1e8], "bits": [8, 16]}, {}), ["n_params", "bits"], runs)
    found = [times.hours({"n_params": 4e8, "bits": bits}, 2e19, 1) for bits in (8, 16)]
    assert found == approx([2 * hours[0] + 0.5, 2 * hours[1] + 0.5], rel=0.08)
