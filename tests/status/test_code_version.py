"""`code_version` covers all the code that trained a run."""

import os
import shutil

import pytest
from conftest import REPOSITORY, until

PRINTS_LOSS = r"metrics: {patterns: ['loss (?P<loss>\S+)']}"


def test_a_branch_has_the_version_of_its_trunk_too(project):
    project.toy(
        """
        params:
          save_each: true
          trainer.branch: {step: steps - 2, trunk: {steps: "${run.step}"}, args: {parent: "${run.parent}"}}
        grid: {steps: [10, 20]}
        branch: steps
        """
    )
    project.launch()
    project.write("toy.py", (project.root / "toy.py").read_text() + "mended = True")
    assert "toy.py changed" in project.launch("steps=10,20,30", status=2).stderr
    project.launch("steps=10,20,30", "--retrain")
    assert len({row["code_version"] for row in project.rows("steps=10,20,30")}) == 1
    assert [event["step"] for event in project.events("start")].count(0) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "trainer",
    [
        "command: [python, -B, linked.py]",
        "command: [python, -B, '${paths.outside}/main.py']",
        "command: [python, -B, -m, main], env: {PYTHONPATH: '${paths.outside}'}",
    ],
)
def test_code_outside_the_snapshot(project, tmp_path, trainer):
    outside = tmp_path / "outside"
    (outside / "model").mkdir(parents=True)
    (outside / "main.py").write_text("import model.size; print('loss', model.size.VALUE)")
    if "linked" in trainer:
        os.symlink(outside / "model", project.root / "model")
        project.write("linked.py", (outside / "main.py").read_text())
    project.write("sweep.yaml", f"trainer: {{{trainer}, {PRINTS_LOSS}}}\npaths: {{outside: {outside}}}")
    for x, value in enumerate([1, 1, 22]):
        (outside / "model/size.py").write_text(f"VALUE = {value}")
        project.launch(f"+x={x}")
    rows = project.rows("+x=0,1,2")
    assert [row["loss"] for row in rows] == [1, 1, 22]
    assert rows[0]["code_version"] == rows[1]["code_version"] != rows[2]["code_version"]
    assert [row["held"] for row in rows] == [True, True, False] and "size.py" in rows[0]["caveat"]


@pytest.mark.slow
def test_only_a_new_version_number_of_the_built_in_trainers_is_asked_about(project, tmp_path, monkeypatch):
    installed = tmp_path / "installed"
    for name in ("sweep_tool", "conf"):
        shutil.copytree(REPOSITORY / name, installed / name)
    monkeypatch.setenv("PYTHONPATH", str(installed))
    project.write("sweep.yaml", "trainer: torch_llama\nparams: {model: 1k, steps: 2, lr: 0.01}")
    project.launch()
    until(lambda: not project.worker_pids())
    with (installed / "sweep_tool/trainers/torch_llama/model.py").open("a") as file:
        file.write("upgraded = True\n")
    project.write("unrelated.py", "print(1)")
    assert "Nothing to launch" in project.launch(env={}).stdout
    with (installed / "sweep_tool/version.py").open("a") as file:
        file.write("BUILT_IN_TRAINERS = 'next'\n")
    assert "the built-in trainer changed" in project.launch(env={}, status=2).stderr


def test_queued_runs_get_the_latest_code_whichever_pool_queued_them(project):
    project.toy("grid: {x: [1, 2, 3]}\nderive: {hold_at: 1 if x == 1 else None}\nexecutor: {slots: 1}")
    project.sweep("launch", "--detach")
    project.await_starts(1)
    project.write("toy.py", (project.root / "toy.py").read_text().replace("loss=", "edited=1, loss="))
    later = project.background("x=1,2,3,4", env={"PATH": os.environ["PATH"] + ":/another"})
    until(lambda: len(project.events("end")) == 3)
    project.release()
    assert later.wait(60) == 0
    rows = project.rows("x=1,2,3,4")
    assert [row.get("edited") for row in rows] == [None, 1, 1, 1]
    assert [row["code_version"] == rows[0]["code_version"] for row in rows] == [True, False, False, False]
