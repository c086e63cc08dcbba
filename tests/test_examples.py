"""The packaged sweeps, and the notebooks on their results. The main one trains; the others replay real losses."""

import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
import yaml
from conftest import REPOSITORY
from nbclient import NotebookClient
from worlds import grid

import sweep_tool

pytestmark = pytest.mark.slow
RECORDED = REPOSITORY / "tests/recorded"


def replay(project, name, changes=(), table="examples.csv"):
    project.run("init")
    for file, old, new in changes:
        path = project.root / f"sweeps/{file}.yaml"
        assert path.read_text().count(old) == 1
        path.write_text(path.read_text().replace(old, new))
    for trainer in ("torch_llama", "llama_eval"):
        description = yaml.safe_load((REPOSITORY / f"conf/trainer/{trainer}.yaml").read_text())
        description["command"] = ["${python}", str(RECORDED / "trainer.py"), table]
        project.write(f"conf/trainer/{trainer}.yaml", yaml.safe_dump(description))
    done = project.run("launch", f"sweeps/{name}.yaml")
    assert "Nothing to launch" in project.run("launch", f"sweeps/{name}.yaml").stdout
    runs = sweep_tool.results(f"sweeps/{name}.yaml")
    assert set(runs.state) == {"done"}
    return done.stderr + done.stdout, runs


def execute(project, name):
    """The kinds of output that it gives."""
    notebook = nbformat.read(project.root / f"analysis/{name}.ipynb", 4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": project.root / "analysis"}}).execute()
    return {kind for cell in notebook.cells for output in cell.get("outputs", ()) for kind in output.get("data", ())}


def test_make_demo_trains_the_main_sweep_and_predicts_its_target(project):
    """Another processor rounds otherwise and gets other picks, so the bounds follow the spread over ten seeds.

    In `benchmarks/main_sweep.py`, the half-width is 3.0% to 6.3%, and nine of the errors are under 2.5%.
    """
    project.run("init")
    shutil.copy(REPOSITORY / "Makefile", project.root)
    command = ["make", "demo", "--assume-old=.venv/.core", f"BIN={Path(sys.executable).parent}"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0 and "inside the interval" in done.stdout, done.stdout + done.stderr

    runs, law = sweep_tool.results("sweeps/quant_scaling.yaml"), sweep_tool.fit("sweeps/quant_scaling.yaml")
    fitted = runs[~runs.confirmation]
    (target,), (found,) = runs[runs.confirmation].itertuples(), law.confirmations
    assert (target.bits, target.lr, target.val_loss) == (4, found["recipe"]["lr"], found["observed"])
    assert found["predicted"] == pytest.approx(target.val_loss, rel=0.025)
    assert target.val_loss < 0.97 * fitted.val_loss.min()  # the text, and so the loss, differs between builds of Python
    assert found["high"] - found["low"] < 2 * 0.07 * found["predicted"]
    assert target.n_params * target.tokens >= 3 * (fitted.n_params * fitted.tokens).max()

    # A quantizer that does nothing fails the first bound, and one that wrecks the model the second.
    losses = fitted.pivot_table("val_loss", ["n_params", "tokens", "lr"], "bits")
    assert 1e-5 < (losses[4] / losses[16] - 1).abs().mean() < 0.1
    assert law.params["eff"]["4"] < law.params["eff"]["8"] <= law.params["eff"]["16"]
    assert {"image/png", "text/html"} <= execute(project, "quantization")


def test_quantizing_after_training(project):
    shown, runs = replay(project, "ptq", table="ptq.csv")
    assert len(runs) == 54 and "gamma_post" in shown and "not identified" not in shown
    assert "image/png" in execute(project, "post_training")


def test_isoflop(project):
    one_rate = (
        "isoflop",
        "  lr: {start: 2 * model.base_lr, factor: 2.5}\n\nderive:",
        "derive:\n  lr: 2 * model.base_lr",
    )
    shown, runs = replay(project, "isoflop", [one_rate])
    assert "N* = N0 * C^a" in shown
    assert runs[runs.best].sort_values("flops").n_params.is_monotonic_increasing
    assert "image/png" in execute(project, "compute_optimal")


def test_lr_scaling(project):
    shown, runs = replay(project, "lr_scaling", [("lr_scaling", ", 111k", ""), ("lr_scaling", "82k, ", "")])
    assert "lr_N" in shown
    assert runs.best.sum() == 4
    assert "image/png" in execute(project, "learning_rate")


@pytest.mark.parametrize("has_own_table", [False, True])
def test_the_notebook_of_variables(project, has_own_table):
    project.run("init")
    if has_own_table:
        project.write("analysis/mine.csv", grid(experts=[1, 8, 64]).rename(columns={"experts": "n_experts"}).to_csv())
        path = project.root / "analysis/variables.ipynb"
        text = path.read_text().replace("SOURCE = None", "SOURCE = 'mine.csv'")
        path.write_text(text.replace("VARIABLES = []", "VARIABLES = ['n_experts']"))
    assert {"image/png", "text/html"} <= execute(project, "variables")


def test_the_notebook_of_scores(project):
    project.run("init")
    assert {"image/png", "text/html"} <= execute(project, "scores")


def test_recipes(project):
    shown, _ = replay(project, "recipes")
    assert "wsd wins" in shown
    assert "image/png" in execute(project, "recipes")
