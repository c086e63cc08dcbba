"""Python says what the command line says."""

import pkgutil

import pytest

import sweep_tool


def test_launch_warns_that_the_budget_is_reached(project):
    project.toy("grid: {x: [1, 2]}\nbudget: {runs: 1}")
    with pytest.warns(UserWarning, match="the budget is reached") as caught:
        assert list(sweep_tool.launch(project.file).state) == ["done", "new"]
    assert [warning.filename for warning in caught] == [__file__]


def test_launch_warns_that_the_first_runs_failed_alike(project):
    project.toy("grid: {x: [1, 2, 3, 4]}\nparams: {fail_at: 1}\nexecutor: {slots: 1}")
    with pytest.warns(UserWarning, match="the first 3 runs failed alike"):
        assert list(sweep_tool.launch(project.file).state) == ["failed"] * 3 + ["new"]


def test_plan_warns_of_an_absent_script(project):
    project.toy("params: {trainer.command: [python, absent.py]}")
    with pytest.warns(UserWarning, match="absent.py does not exist") as caught:
        sweep_tool.plan(project.file)
    assert [str(warning.message) for warning in caught] == project.json("plan")["warnings"]


def test_results_warn_of_a_misspelt_metric(project):
    project.toy("params: {x: 1}")
    sweep_tool.launch(project.file)
    with pytest.warns(UserWarning, match="no done run has reported los; did you mean 'loss'"):
        sweep_tool.results(project.file, ["metric=los"])


def test_no_module_hides_a_public_name():
    assert not {module.name for module in pkgutil.iter_modules(sweep_tool.__path__)} & set(sweep_tool.__all__)
