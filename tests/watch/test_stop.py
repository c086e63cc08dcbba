"""`stop`, with real workers and trainers."""

import numpy as np
import pytest
from conftest import until
from published_curves import Run
from watching import write_sweep

from sweep_tool.watch.forecaster import Forecaster
from sweep_tool.watch.stopping import why_behind


def test_a_run_that_stays_nan_is_stopped_and_has_diverged(anywhere):
    write_sweep(anywhere, "params: {steps: 100, nan: [10, 100], hold_at: 40}")
    anywhere.launch()
    (run,) = anywhere.status()
    assert (run["state"], run["reason"]) == ("diverged", "loss is nan at step 10, and stayed so; stopped at step 40")
    assert "Nothing to launch" in anywhere.launch().stdout


@pytest.mark.parametrize(
    ("text", "state"),
    [
        ("params: {steps: 100, nan: [10, 20], hold_at: 20, patience: 3}", "done"),
        ("params: {steps: 100, nan: [10, 100], hold_at: 40, patience: 3}\nstop: {nan: false}", "diverged"),
    ],
)
def test_a_passing_nan_and_an_allowed_one_stop_nothing(project, text, state):
    write_sweep(project, text)
    project.launch()
    (row,) = project.rows()
    assert (row["state"], row["loss_step"]) == (state, 100)


RATES = """
params: {steps: 100}
grid: {lr: [1, 2, 3]}
derive: {final: "[2, 2.01, 2.4][lr - 1]", hold_at: 50, patience: "[0, 5, 100][lr - 1]"}
executor: {slots: 1}
"""


def test_a_run_that_is_behind_is_pruned_and_resumes_without_the_rule(project):
    write_sweep(project, RATES + "stop: {behind: 1%}")
    project.launch()
    assert project.states() == ["done", "done", "pruned"]
    assert "stopped at 50%: it was heading for 2.4, 20.0% behind" in project.status()[2]["reason"]
    assert "Nothing to launch" in project.launch().stdout
    write_sweep(project, RATES)
    project.launch()
    assert [(row["state"], row["attempts"]) for row in project.rows()] == [("done", 1), ("done", 1), ("done", 2)]


def test_a_rule_that_is_added_reaches_the_runs_of_an_earlier_launch(project):
    write_sweep(project, RATES.replace("[0, 5,", "[0, 0,"))
    project.sweep("launch", "--detach")
    until(lambda: project.states() == ["done", "done", "running"])
    project.launch("stop.behind=1%")
    project.await_workers()
    assert [(run["state"], run["attempts"]) for run in project.status()][2] == ("pruned", 1)


def test_other_sizes_and_precisions_are_no_rivals(project):
    cases = "[{n_params: 2, bits: 16, final: 2}, {n_params: 1, bits: 16, final: 3}, {n_params: 2, bits: 4, final: 3}]"
    settings = "params: {steps: 100, hold_at: 50, patience: 3}\nexecutor: {slots: 1}\nstop: {behind: 1%}"
    write_sweep(project, f"cases: {cases}\n{settings}")
    project.launch()
    assert project.states() == ["done"] * 3


def test_tune_takes_a_pruned_rate_for_worse_and_goes_on(project):
    write_sweep(
        project,
        "params: {steps: 100, hold_at: 50}\ntune: {lr: {values: [1, 2, 3, 4, 5], start: 3}}\nexecutor: {slots: 1}\n"
        'derive: {final: "[2.001, 2, 2.002, 3, 4][lr - 1]", patience: 100 * (lr > 3)}\nstop: {behind: 1%}',
    )
    project.launch()
    rows = {row["lr"]: row for row in project.rows()}
    assert rows[2]["best"] and rows[4]["state"] == "pruned" and 5 not in rows


@pytest.mark.slow
def test_target_goes_on_past_pruned_runs_and_does_not_fit_them(project):
    write_sweep(
        project,
        """
params: {steps: 100, hold_at: 50}
grid: {n_params: [10M, 30M, 100M], tokens: [1B, 3B], lr: [1, 2]}
derive: {final: (1.7 + 400 / n_params ** 0.34 + 400 / tokens ** 0.28) * lr, patience: 4 * (lr - 1)}
fit: {variables: [lr]}
target: {at: {n_params: 1B, tokens: 30B}}
budget: {runs: 12}
stop: {behind: 1%}
""",
    )
    project.launch()
    states = project.states()
    assert "pruned" in states and set(states) == {"done", "pruned"}
    law = project.json("fit")
    assert law["left_out"]["pruned"] == states.count("pruned")
    assert law["n_runs"] + law["left_out"].get("blew up", 0) == states.count("done")  # some end at twice the loss


@pytest.mark.parametrize(
    ("text", "message"),
    [("stop: {behind: 5}", "must be a share"), ("stop: {behind: 1%}\nmetric: {name: acc, goal: max}", "needs one as")],
)
def test_a_rule_that_cannot_work_is_refused(project, text, message):
    project.write("sweep.yaml", "trainer: {command: [echo]}\n" + text)
    assert message in project.sweep("launch", status=2).stderr


def curve_with(lr, level, spike=lambda share: 0):
    shares = np.arange(1, 1001) / 1000
    return Run({"lr": lr}, 1000, 1000 * shares, level * shares**-0.08 + np.array(list(map(spike, shares))))


@pytest.mark.parametrize(
    ("spike", "stops_at"),
    [
        (lambda share: 5 * (0.3 <= share < 0.33), None),
        (lambda share: 3 * np.exp(-(share - 0.3) / 0.05) if share >= 0.3 else 0, None),
        (lambda share: 0.5 * (share >= 0.3), 0.41),
    ],
)
def test_only_a_rise_that_stays_puts_a_run_behind(spike, stops_at):
    done, run = [curve_with(1, 2.0).until(1), curve_with(2, 2.02).until(1)], curve_with(4, 1.98, spike)
    unstarted = curve_with(8, 2).until(0.001)  # a rival that has no forecast yet
    forecaster, looks = Forecaster("loss", ["lr"]), np.arange(0.05, 1, 0.02).round(2)
    stops = (at for at in looks if why_behind(run.until(at), [*done, unstarted], done, forecaster, 0.01))
    assert next(stops, None) == stops_at
