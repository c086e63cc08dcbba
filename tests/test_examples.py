"""The packaged sweeps as shipped, and the notebooks on their results."""

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import sweep_tool

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("examples")]  # each fills the machine


def launch(project, name):
    project.run("init")
    shown = project.run("launch", f"sweeps/{name}.yaml", seconds=1200).stdout  # beside other tests, on slow cores
    assert "Nothing to launch" in project.run("launch", f"sweeps/{name}.yaml").stdout
    return shown, sweep_tool.results(f"sweeps/{name}.yaml")


def execute(project, name):
    """The kinds of output that it gives."""
    notebook = nbformat.read(project.root / f"analysis/{name}.ipynb", 4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": project.root / "analysis"}}).execute()
    return {kind for cell in notebook.cells for output in cell.get("outputs", ()) for kind in output.get("data", ())}


def test_the_main_sweep(project):
    shown, runs = launch(project, "quant_scaling")
    assert list(runs.state) == ["done"] * 54
    best = runs.groupby(["n_params", "tokens", "bits"]).val_loss.min().to_numpy().reshape(3, 3, 3)
    assert all((np.diff(best, axis=axis) < 0).all() for axis in range(3))
    assert "eff.2" in shown and "Next:" in shown
    assert {"image/png", "text/html"} <= execute(project, "quantization")


def test_isoflop(project):
    shown, runs = launch(project, "isoflop")
    assert "N* = N0 * C^a" in shown
    assert runs[runs.best].sort_values("flops").n_params.is_monotonic_increasing
    assert "image/png" in execute(project, "compute_optimal")


def test_lr_scaling(project):
    shown, runs = launch(project, "lr_scaling")
    assert "lr_N" in shown
    assert runs.best.sum() == 9
    assert "image/png" in execute(project, "learning_rate")


def test_recipes(project):
    shown, _ = launch(project, "recipes")
    assert "wsd wins" in shown
    assert "image/png" in execute(project, "recipes")
