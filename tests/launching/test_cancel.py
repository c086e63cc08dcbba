"""`cancel` reaches only what the user names."""

import json

from conftest import Project, until

HELD = "params: {hold_at: 1}\nexecutor: {slots: 1}\n"


def test_overrides_narrow_it(project):
    project.toy(HELD + "grid: {x: [1, 2, 3]}")
    project.sweep("launch", "--detach")
    project.await_starts(1)
    assert "Nothing to cancel" in project.sweep("cancel", "x=99").stdout
    assert "--all includes" in project.sweep("cancel", "x=3").stderr
    assert project.states() == ["running", "queued", "cancelled"]
    project.sweep("cancel", "x=99", "--all")
    assert project.states() == ["cancelled"] * 3


def test_overrides_end_one_points_search_and_no_other(project):
    project.toy(HELD + "grid: {size: [1, 2]}\nsearch: {space: {x: {linear: [0, 1]}}, trials: 3, parallel: 1}")
    launch = project.background()
    project.await_starts(1)
    project.sweep("cancel", "size=2")
    project.release()
    assert launch.wait(60) == 0
    assert [event["config"]["size"] for event in project.events("start")] == [1, 1, 1]


def test_files_with_one_stem_do_not_reach_each_others_runs(project):
    llama, t5 = "sweeps/llama/lr.yaml", "sweeps/t5/lr.yaml"
    for file, values in ((llama, [1, 2]), (t5, [3, 4])):
        project.write(file, project.toy(f"{HELD}grid: {{x: {values}}}\nbudget: {{runs: 2}}").read_text())

    def states(*words):
        return [run["state"] for run in json.loads(project.run("status", *words, "--json").stdout)["runs"]]

    project.run("launch", llama, "--detach")
    project.await_starts(1)
    assert "Nothing to cancel" in project.run("cancel", t5).stdout
    assert (states(llama), states(t5, "--all")) == (["running", "queued"], ["new", "new"])
    project.release()
    project.run("launch", t5)
    assert states(llama, "--all") == states(t5, "--all") == ["done", "done"]
    listed = json.loads(project.run("status", "--json").stdout)["sweeps"]
    assert [(each["file"], each["states"]) for each in listed] == [(t5, {"done": 2}), (llama, {"done": 2})]


def test_a_file_that_is_moved_keeps_its_runs(project):
    project.toy(HELD + "grid: {x: [1, 2]}")
    project.sweep("launch", "--detach", "x=5")
    project.write("old/sweep.yaml", project.file.read_text())
    project.file.unlink()
    assert "Cancelled 1 run" in project.run("cancel", "old/sweep.yaml").stdout


def test_another_project_in_the_store_is_left_alone(project, tmp_path, monkeypatch):
    monkeypatch.setenv("SWEEP_STORE", str(project.store))
    other = Project(tmp_path / "other")
    project.toy(HELD + "grid: {x: [1, 2]}")
    other.toy(HELD + "grid: {x: [3, 4]}")
    project.sweep("launch", "--detach")
    project.await_starts(1)
    assert "Nothing to cancel" in other.sweep("cancel").stdout
    assert project.states() == ["running", "queued"]


def test_it_says_when_another_sweep_wants_a_run(project):
    project.write("other.yaml", project.toy(HELD + "grid: {x: [2, 3]}").read_text())
    project.toy(HELD + "grid: {x: [1, 2]}")
    project.sweep("launch", "--detach")
    project.await_starts(1)
    project.run("launch", "other.yaml", "--detach")
    until(lambda: project.states() == ["running", "running"])
    shared = project.status()[1]["id"][:8]
    note = project.sweep("cancel").stderr
    assert f"the sweep other also wants {shared}" in note
    assert "sweep launch other.yaml --retry" in note
