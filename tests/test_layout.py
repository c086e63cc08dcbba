"""What loads when. The order of the folders is checked by `make lint`."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from sweep_tool.status import index

HEAVY = {"torch", "jax", "wandb", "pandas", "optuna", "matplotlib", "scipy", "hydra"}


@pytest.mark.parametrize("verb", ["--help", "plan", "status", "results"])
def test_heavy_libraries_load_only_when_needed(project, verb):
    project.toy("grid: {x: [1, 2]}")
    command = [sys.executable, "-X", "importtime", "-m", "sweep_tool", verb, "sweep.yaml"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert "click" in loaded
    assert not loaded & HEAVY


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()


def test_a_worker_does_not_load_the_code_that_plans():
    watchers = "[pkgutil.resolve_name('sweep_tool.' + place) for place in sweep_tool.run.worker.WATCHERS]"
    loaded = python(f"import pkgutil, sys, sweep_tool.sites.slurm.job; {watchers}; print(*sys.modules)")
    planning = python("import sys, sweep_tool.choose.decide; print(*sys.modules)")
    for name in ("sweep_tool.spec.sweep", "sweep_tool.planning.plan", "sweep_tool.choose.strategy"):
        assert name in planning and name not in loaded
    assert not HEAVY & set(loaded)


def test_the_torch_trainer_loads_the_compiler_only_to_compile():
    assert "torch._dynamo" not in python("import sys, sweep_tool.trainers.torch_llama.engine; print(*sys.modules)")


def test_the_index_is_stamped_with_all_the_code_that_plans():
    package = Path(index.__file__).parents[1]
    stamped = {str(path) for pattern in index.PLANNING_CODE for path in package.glob(pattern)}
    loaded = python(
        "import sys, sweep_tool.planning.plan\n"
        "print(*(module.__file__ for name, module in sys.modules.items() if name.startswith('sweep_tool')))"
    )
    planning = {file for file in loaded if "/laws/" not in file}  # from which planning takes only the laws' names
    assert len(planning) > 20
    assert planning <= stamped


def test_no_import_is_relative():
    for path in Path(index.__file__).parents[1].rglob("*.py"):
        assert not re.search(r"^\s*from \.", path.read_text(), re.M), path
