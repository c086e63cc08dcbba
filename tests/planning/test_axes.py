"""Floats that stay floats, exact ranges, and labels."""

import pytest
from memory import Memory, drive

import sweep_tool
from sweep_tool.choose.registry import make_plan
from sweep_tool.planning.command import spell

ECHO = "trainer: {command: [echo]}\nmetric: loss\n"


def plan(project, text, *overrides):
    return sweep_tool.plan(project.write("sweep.yaml", text), overrides)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("grid: {x: [0, 0.5]}", "0.0 0.5"),
        ("grid: {x: [1, 2]}", "1 2"),
        ("grid: {x: {linear: [0.0, 0.2], n: 2}}", "0.0 0.2"),
        ("grid: {x: {linear: [0.0, 2.0], n: 2}}", "0.0 2.0"),
        ("grid: {x: {log: [0.1, 10], n: 3}}", "0.1 1.0 10.0"),
        ("grid: {x: {start: 256, factor: 2, n: 5}}", "256 512 1024 2048 4096"),
        ("grid: {x: {start: 0.1, factor: 10, n: 2}}", "0.1 1.0"),
        ("derive: {x: float(1.0)}", "1.0"),
        ("derive: {x: 0.5 * 2}", "1"),
    ],
)
def test_the_trainer_gets_the_type_of_its_axis(project, text, values):
    assert [words[-1] for words in plan(project, ECHO + text).command] == [f"--x={each}" for each in values.split()]


@pytest.mark.parametrize(
    "section",
    [
        "tune: {x: {start: 0.5, factor: 2}}",
        "tune: {x: {values: [0, 0.5, 1]}}",
        "search: {space: {x: {linear: [0, 1], step: 0.5}}, trials: 3}",
    ],
)
def test_strategies_pass_floats_too(project, section):
    history = Memory(lambda args: abs(args["x"] - 0.5))
    _, last = drive(make_plan(project.write("sweep.yaml", ECHO + section)), history)
    assert "--x=1.0" in [word for each in last.members for word in spell(each.run.trainer.args, each.run.trainer.flags)]


def test_an_id_is_that_of_the_integer_wherever_the_value_is_written(project):
    text = """
    trainer: {command: [echo, "${x}"], env: {X: "${x}"}, args: {a: "${x}", b: "x${x}", c: "${c}", d: "-${list}"}}
    params: {list: ["${x}"]}
    derive: {c: 'f"{x} {2 * x} {json(list)}"'}
    """
    assert plan(project, text, "+x=1,0.5").run_id[0] == plan(project, text, "+x=1").run_id[0]


def test_a_range_that_rounds_a_power_of_two_says_how_to_keep_it(project):
    project.write("sweep.yaml", ECHO + "grid: {x: {log: [256, 4096], n: 5}, y: {log: [1, 10], n: 3}}")
    (warning,) = project.look("plan")["warnings"]
    assert warning.endswith("1024 is rounded to 1020; for the exact values write {start: 256, factor: 2, n: 5}")


def test_a_label_is_a_column_and_nothing_else(project):
    cases = "cases: [{recipe: old, x: 1}, {recipe: new, x: 2}]\n"
    labelled = plan(project, ECHO + cases + "labels: [recipe]")
    assert list(labelled.recipe) == ["old", "new"]
    assert list(labelled.run_id) == list(plan(project, ECHO + "grid: {x: [1, 2]}").run_id)
    with_args = "trainer: {command: [echo], args: {x: '${x}'}}\n" + cases
    assert len(plan(project, with_args + "labels: recipe")) == 2
    with pytest.raises(sweep_tool.SweepError, match="list it under labels"):
        plan(project, with_args)
    with pytest.raises(sweep_tool.SweepError, match="did you mean 'recipe'"):
        plan(project, ECHO + cases + "labels: [recipy]")


def test_a_key_that_is_given_twice(project):
    project.write("sweep.yaml", "trainer: {command: [echo]}\nparams: {lr: 1}")
    both = project.look("plan", "+a={x:1},{x:2}", "+a={y:10},{y:20}")
    found = [(run["params"]["a.x"], run["params"]["a.y"]) for run in both["runs"]]
    assert found == [(1, 10), (1, 20), (2, 10), (2, 20)] and both["warnings"] == []
    (warning,) = project.look("plan", "lr=1,2", "lr=3")["warnings"]
    assert "lr=1,2: is not swept, since lr=3 replaces it" in warning
