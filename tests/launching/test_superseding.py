"""Earlier launches really heed the latest. What is decided for them is tested in memory, in `choose/test_decide.py`."""

import pytest
from conftest import until

import sweep_tool
from sweep_tool import SweepError

pytestmark = pytest.mark.slow

ONE_AT_A_TIME = "executor: {slots: 1}\n"
TARGET = """
params: {hold_at: 1}
grid: {n_params: [10M, 20M, 40M, 80M], tokens: [1B, 2B, 4B, 8B]}
derive: {x: 2 + 400 / n_params ** 0.34 + 400 / tokens ** 0.28}
target: {at: {n_params: 1B, tokens: 20B}, parallel: 3}
budget: {runs: 12}
"""


def edit(project, old, new):
    assert old in project.file.read_text()
    project.file.write_text(project.file.read_text().replace(old, new))


def started(project, name):
    """Let the held runs go on, and return a value of each run that was started once every launch has ended."""

    def has_ended(launch):  # one that gave up a run which another sweep then trained is closed by the next launch
        return (launch / "closed").exists() or ((launch / "withdrawn").exists() and not project.worker_pids())

    project.release()
    until(lambda: all(has_ended(path.parent) for path in project.store.glob("sweeps/*/*/manifest.json")), 180)
    return sorted(event["config"][name] for event in project.events("start"))


def begin(project, *words):
    project.sweep("launch", "--detach", *words)
    project.await_starts(1)


@pytest.mark.usefixtures("anywhere")
def test_a_lowered_budget_holds_even_if_nothing_is_left_to_launch(project):
    project.toy(TARGET)
    project.extra += ["executor.max_running=1" if project.extra else "executor.slots=1"]
    begin(project)
    edit(project, "runs: 12", "runs: 1")
    assert "an earlier launch had other settings" in project.sweep("launch", "--detach").stderr
    assert len(started(project, "x")) == 1


def test_a_parents_new_budget_binds_its_childs_launch(project):
    project.toy(TARGET + ONE_AT_A_TIME)
    project.write("child.yaml", 'from: sweep.yaml\ntrainer: {command: [echo, "${parent.dir}"], args: {}}')
    assert "lets sweep choose and train its own runs: about" in project.run("plan", "child.yaml").stdout
    project.run("launch", "child.yaml", "--detach")
    project.await_starts(1)
    edit(project, "runs: 12", "runs: 2")
    assert "child.yaml was launched with other settings" in project.sweep("launch", "--detach").stderr
    assert len(started(project, "x")) == 2


def test_runs_that_the_file_has_lost_are_withdrawn_but_not_those_of_other_points_or_sweeps(project):
    project.toy("params: {hold_at: 1}\ngrid: {x: [1, 2, 3]}\n" + ONE_AT_A_TIME)
    begin(project)
    project.sweep("launch", "--detach", "x=9")
    project.sweep("launch", "--detach", "name=other", "x=3")
    edit(project, "1, 2, 3", "4, 5")
    said = project.sweep("launch", "--detach").stderr
    assert "of the runs that are under way" in said and "sweep cancel sweep.yaml --unwanted" in said
    assert started(project, "x") == [1, 3, 4, 5, 9]


@pytest.mark.usefixtures("anywhere")
def test_a_grids_lowered_budget_holds(project):
    project.toy("params: {hold_at: 1}\ngrid: {x: [1, 2, 3, 4]}\nbudget: {runs: 4}")
    project.extra += ["executor.max_running=1" if project.extra else "executor.slots=1"]
    begin(project)
    edit(project, "runs: 4", "runs: 2")
    project.sweep("launch", "--detach")
    assert started(project, "x") == [1, 2]


def test_a_narrowed_launch_gives_its_code_to_its_own_runs_alone(project):
    project.toy("params: {hold_at: 1}\ngrid: {x: [1, 2, 3]}\n" + ONE_AT_A_TIME)
    begin(project)
    project.write("toy.py", (project.root / "toy.py").read_text().replace("loss=", "mended=1, loss="))
    project.sweep("launch", "--detach", "--where", "x == 3")
    assert started(project, "x") == [1, 2, 3]
    assert [(row.get("mended"), row["held"]) for row in project.rows()] == [(None, True), (None, True), (1, False)]


def test_a_launch_that_cannot_start_withdraws_nothing(project, monkeypatch):
    def refuse(*_):
        raise SweepError("no room")

    project.toy("params: {hold_at: 1}\ngrid: {x: [1, 2, 3]}\n" + ONE_AT_A_TIME)
    begin(project)
    monkeypatch.setattr("sweep_tool.launching.starting.take_snapshot", refuse)
    with pytest.raises(SweepError, match="no room"):
        sweep_tool.launch(project.file)
    assert started(project, "x") == [1, 2, 3]
