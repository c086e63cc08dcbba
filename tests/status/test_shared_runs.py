"""Every command, and every sweep that shares a run, tells the truth about it."""

import json
import os

import pytest

import sweep_tool


def with_pattern(project, name, rest="grid: {x: [1]}"):
    trainer = rf"trainer: {{command: [python, -S, train.py], metrics: {{patterns: ['{name} loss (?P<loss>\S+)']}}}}"
    return project.write(f"{name}.yaml", f"{trainer}\nmetric: loss\n{rest}")


def test_two_sweeps_each_see_their_own_patterns(project):
    project.write("train.py", "print('train loss 1.0'); print('val loss 5.0'); print('odd loss nan')")
    train, val, odd, absent = (with_pattern(project, name) for name in ("train", "val", "odd", "absent"))
    project.run("launch", train)
    project.await_workers()
    before = set(project.store.rglob("*"))
    assert list(sweep_tool.plan(odd).state) == ["diverged"]
    assert set(project.store.rglob("*")) == before
    assert "Nothing to launch" in project.run("launch", val).stdout
    for _ in range(2):
        for file, loss in ((train, 1), (val, 5)):
            assert sweep_tool.results(file)[["state", "loss", "caveat"]].values.tolist() == [["done", loss, ""]]
            assert list(sweep_tool.curves(file).loss) == [loss]
        project.run("metrics", val, "--reread")
    with pytest.warns(UserWarning, match="no done run has reported loss"):
        assert sweep_tool.results(absent).loss.isna().all()
    assert len(list(project.store.glob("*/attempt-*"))) == 1


def test_a_strategy_compares_its_own_sweeps_metric(project):
    project.write("train.py", "import sys\nx = int(sys.argv[1][4:])\nprint('train loss', x); print('val loss', -x)")
    project.run("launch", with_pattern(project, "train", "grid: {x: [1, 2, 3]}"))
    runs = sweep_tool.launch(with_pattern(project, "val", "tune: {x: {values: [1, 2, 3, 4, 5], start: 2}}"))
    assert runs[runs.best][["x", "loss"]].values.tolist() == [[5, -5]]


def test_patterns_that_lose_the_sweeps_own_metric_leave_it_with_a_caveat(project):
    project.write("train.py", "print('train loss 1.0')")
    file = with_pattern(project, "train")
    project.run("launch", file)
    file.write_text(file.read_text().replace("train loss", "typo"))
    with pytest.warns(UserWarning, match="read with other patterns"):
        assert list(sweep_tool.results(file).loss) == [1]


def test_every_command_gives_a_run_the_same_state(project):
    project.write(
        "sweep.yaml",
        r"""
        trainer: {command: [sh, -c, 'echo val $1', sh, "${x}"], args: {}, metrics: {patterns: ['val (?P<score>\S+)']}}
        grid: {x: [1, nan]}
        """,
    )
    project.launch()
    project.write("sweep.yaml", project.file.read_text() + "metric: score")
    expected = ["done", "diverged"]
    assert project.states() == [row["state"] for row in project.rows()] == expected
    assert [run["state"] for run in project.json("plan")["runs"]] == expected
    stories = [json.loads(project.run("show", run["id"], "--json").stdout) for run in project.status()]
    assert [story["state"] for story in stories] == [story["attempts"][0]["state"] for story in stories] == expected
    (listed,) = json.loads(project.run("status", "--json").stdout)["sweeps"]
    assert listed["states"] == {"done": 1, "diverged": 1}


def test_the_index_sees_an_edit_behind_a_link(project, tmp_path):
    (tmp_path / "nets").mkdir()
    os.symlink(tmp_path / "nets", project.root / "conf/net")
    os.symlink(project.root / "conf", tmp_path / "nets/loop")
    project.write("conf/net/small.yaml", "width: 64")
    project.write(
        "sweep.yaml", "trainer: {command: ['true']}\nparams: {net: small}\ngrid: {x: {linear: [1, 500], n: 500}}"
    )
    project.launch("--limit", "1")
    assert (project.rows()[0]["net.width"], project.rows()[0]["state"]) == (64, "done")
    project.write("conf/net/small.yaml", "width: 128")
    assert (project.rows()[0]["net.width"], project.rows()[0]["state"]) == (128, "new")
