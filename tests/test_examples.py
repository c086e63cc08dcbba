"""The packaged sweeps, and the notebooks on their results. To save time, some get fewer points or recorded losses."""

import json

import nbformat
import pytest
from conftest import REPOSITORY
from nbclient import NotebookClient
from worlds import grid

import sweep_tool

pytestmark = pytest.mark.slow
fills_the_machine = pytest.mark.xdist_group("examples")


def launch(project, name, changes=()):
    project.run("init")
    for file, old, new in changes:
        path = project.root / f"sweeps/{file}.yaml"
        assert path.read_text().count(old) == 1
        path.write_text(path.read_text().replace(old, new))
    done = project.run("launch", f"sweeps/{name}.yaml", seconds=3000)  # beside other tests, on slow cores
    shown = done.stderr + done.stdout
    assert "Nothing to launch" in project.run("launch", f"sweeps/{name}.yaml").stdout
    return shown, sweep_tool.results(f"sweeps/{name}.yaml")


def replay(project, name, changes=()):
    command = json.dumps(["${python}", str(REPOSITORY / "tests/recorded_trainer.py")])
    recorded = (name, "trainer: torch_llama\n\nparams:", f"trainer: torch_llama\nparams:\n  trainer.command: {command}")
    shown, runs = launch(project, name, [recorded, *changes])
    assert set(runs.state) == {"done"}
    return shown, runs


def execute(project, name):
    """The kinds of output that it gives."""
    notebook = nbformat.read(project.root / f"analysis/{name}.ipynb", 4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": project.root / "analysis"}}).execute()
    return {kind for cell in notebook.cells for output in cell.get("outputs", ()) for kind in output.get("data", ())}


@fills_the_machine
def test_a_short_version_of_the_main_sweep(project):
    """test_main_sweep.py replays the whole of it."""
    shorter = [
        ("quant_scaling", "1.2e12", "1.5e11"),
        ("quant_scaling", "model: 50k, tokens: 3M", "model: 28k, tokens: 820k"),
    ]
    shown, runs = launch(project, "quant_scaling", shorter)
    assert set(runs.state) == {"done"} and set(runs.bits) == {4, 8, 16}
    (target,) = runs[runs.confirmation].itertuples()
    (found,) = sweep_tool.fit("sweeps/quant_scaling.yaml").confirmations
    assert (target.bits, target.lr, target.val_loss) == (4, found["recipe"]["lr"], found["observed"])
    assert found["low"] < target.val_loss < found["high"] and "inside the interval" in shown
    assert {"image/png", "text/html"} <= execute(project, "quantization")


@fills_the_machine
def test_quantizing_after_training(project):
    shown, runs = launch(project, "ptq")
    assert set(runs.state) == {"done"} and "gamma_post" in shown and "not identified" not in shown
    at_three_bits = runs[runs.w_bits == 3].pivot(index="parent.run_id", columns="method", values="val_loss")
    assert len(at_three_bits) == 9 and (at_three_bits.gptq < at_three_bits.rtn).all()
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
