"""The order of the folders, and what loads when."""

import ast
import subprocess
import sys

import pytest
from conftest import REPOSITORY

PACKAGE = REPOSITORY / "sweep_tool"
ORDER = ["__main__", "cli", "__init__", "api", "report", "frames", "execution", "strategies", "planning", "store"]
ORDER += ["laws", "trainers", "text", "errors"]
ALONE = {"laws", "trainers"}
HEAVY = {"torch", "jax", "wandb", "pandas", "optuna", "matplotlib", "scipy"}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_a_folder_imports_only_from_those_below_it():
    paths = list(PACKAGE.rglob("*.py"))
    assert len(paths) > 20
    for path in paths:
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        allowed = [own, "text", "errors"] if own in ALONE else ORDER[ORDER.index(own) :]
        for name in imported(path):
            if name.startswith("sweep_tool."):
                assert name.split(".")[1] in allowed, f"{path} imports {name}"


@pytest.mark.parametrize("verb", ["--help", "plan", "status", "results"])
def test_heavy_libraries_load_only_when_needed(project, verb):
    project.toy("grid: {x: [1, 2]}")
    command = [sys.executable, "-X", "importtime", "-m", "sweep_tool", verb, "sweep.yaml"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert "click" in loaded
    assert not loaded & HEAVY
