"""A run's state follows from its progress in steps."""

import json
import os
import signal
import time

import pytest
from conftest import until

from sweep_tool.planning.run import Run
from sweep_tool.run.attempt.causes import cause_of_crash
from sweep_tool.run.attempt.outcome import Exit, conclude
from sweep_tool.run.attempt.progress import StallWatch
from sweep_tool.run.metrics.output import Extractor
from sweep_tool.spec.schema.trainer import MetricSources
from sweep_tool.store.records import Claim, State, StopNote
from sweep_tool.store.runs import Attempt

KILLED = StopNote(State.INTERRUPTED, "reached the time limit", is_loss=True)


class Story:
    """One run's attempts, without a process."""

    def __init__(self, folder, **trainer):
        trainer = {"command": ["train"], "steps": 100, "resume": {"if_exists": "${run.dir}/last.pt"}} | trainer
        self.run, self.attempt = Run(id="a", trainer=trainer, resources={}), Attempt(folder, 0)
        self.attempt.work.mkdir()

    def begin(self, steps, *, error="", saves="last.pt"):
        self.attempt = self.attempt.next()
        self.attempt.claim(Claim("nobody", 1))
        os.utime(self.attempt.file("claim.json"), (0, time.time() - 100))
        self.report(steps)
        self.attempt.file("stderr.log").write_text(error)
        if saves:
            (self.attempt.work / saves).write_text("weights")

    def report(self, steps):
        rows = (json.dumps({"step": step, "loss": 2}) + "\n" for step in steps)
        self.attempt.file("metrics.jsonl").write_text("".join(rows))

    def train(self, steps, cause, *, finished=None, **options):
        self.begin(steps, **options)
        if not isinstance(cause, StopNote):
            cause = Exit(code=cause, metric="loss", last_step=self.run.trainer.steps, finished=finished)
        values = {"root": "/", "run.dir": str(self.attempt.work)}
        self.ending = conclude(self.run, self.attempt, Claim("nobody", 1), values, cause, 60).ending
        self.attempt.end(self.ending)
        return self.ending.state


def test_crashes_that_follow_progress_are_retried_a_bounded_number_of_times(tmp_path):
    story = Story(tmp_path)
    assert [story.train([10 * n], 1) for n in range(1, 7)] == ["interrupted"] * 5 + ["failed"]
    assert "after 5 retries" in story.ending.reason
    assert story.train([70], 1) == "interrupted"  # once the user has retried it


@pytest.mark.parametrize(
    ("trainer", "steps", "options"),
    [
        ({}, [10], {"error": "RuntimeError: CUDA out of memory"}),
        ({}, [], {"saves": None}),
        ({}, [10], {"saves": None}),
        ({"resume": False}, [10], {}),
        ({"retries": 0}, [10], {}),
    ],
)
def test_other_crashes_fail_at_once(tmp_path, trainer, steps, options):
    story = Story(tmp_path, **trainer)
    assert story.train(steps, 1, **options) == "failed"
    assert story.ending.failed_at_start_up == (not steps)


def test_the_same_crash_fails_at_its_third_attempt(tmp_path):
    story = Story(tmp_path)
    assert [story.train(steps, 1) for steps in ([10, 40], [40], [40])] == ["interrupted", "interrupted", "failed"]


def test_starting_again_is_no_progress_even_if_each_attempt_gets_a_little_further(tmp_path):
    story = Story(tmp_path, steps=10_000)
    assert [story.train([10, end], KILLED) for end in (1000, 1010, 1020, 1030)][-2:] == ["interrupted", "failed"]


def test_a_trainer_that_repeats_its_whole_history_is_still_progressing(tmp_path):
    story = Story(tmp_path, steps=100_000)
    assert {story.train([10, 1000 * n], KILLED) for n in range(1, 40)} == {"interrupted"}


@pytest.mark.parametrize(("name", "last"), [("checkpoint-10", "failed"), ("checkpoint-{}", "interrupted")])
def test_without_steps_only_a_new_checkpoint_is_progress(tmp_path, name, last):
    story = Story(tmp_path)
    for number in range(4):
        for old in story.attempt.work.iterdir():
            old.unlink()
        state = story.train([], KILLED, saves=name.format(number))
    assert state == last


def test_an_early_exit_is_continued_as_often_as_it_gets_further(tmp_path):
    story = Story(tmp_path)
    assert [story.train([n - 5, n], 0) for n in range(10, 101, 10)] == ["interrupted"] * 9 + ["done"]


@pytest.mark.parametrize(("trainer", "steps"), [({}, [30, 60, 90]), ({"resume": None}, [10, 20])])
def test_a_run_is_not_trained_again_for_sparse_reports_or_in_the_hope_that_it_resumes(tmp_path, trainer, steps):
    assert Story(tmp_path, **trainer).train(steps, 0) == "done"


def test_a_trainer_that_stops_early_on_purpose_ends_at_its_second_attempt(tmp_path):
    story = Story(tmp_path)
    assert [story.train([10, 20], 0), story.train([], 0)] == ["interrupted", "done"]


@pytest.mark.parametrize(
    ("code", "options", "state"),
    [
        (1, {"finished": True}, "done"),
        (134, {}, "done"),
        (1, {"error": "RuntimeError: in destroy_process_group"}, "done"),
        (134, {"finished": False}, "failed"),
        (1, {"error": "PicklingError: cannot save the model"}, "failed"),
    ],
)
def test_an_abort_after_the_last_step(tmp_path, code, options, state):
    assert Story(tmp_path).train([100], code, saves=None, **options) == state


def test_by_default_a_step_that_rests_for_an_hour_has_stalled_once(tmp_path):
    story = Story(tmp_path)

    def stall(after, can_resume=True, has_shown_its_sign=False):
        return StallWatch(story.run, story.attempt).stall(
            time.time() + after, lambda: can_resume, lambda: has_shown_its_sign
        )

    story.begin([10])
    assert (stall(3500), stall(3700), stall(3700, can_resume=False)) == (None, "stalled: at step 10 for 1h 00m", None)
    story.report([100])
    assert stall(9000) is None  # its last evaluation may take long
    assert (stall(3500, has_shown_its_sign=True), stall(3700, has_shown_its_sign=True)[:7]) == (None, "stalled")
    story.train([10], KILLED)
    story.begin([10])
    assert stall(9000) is None  # and so may this one


HANGS = """
import os, sys, time
saved = os.environ["SWEEP_RUN_DIR"] + "/last.pt"
resumed = os.path.exists(saved)
print("step", 20 if resumed else 10, "loss 2")
open(saved, "w")
while not resumed:
    print("WARN peer not reachable")
    time.sleep(0.1)
"""


def test_a_run_that_hangs_noisily_is_stopped_and_goes_on(project):
    project.write("train.py", HANGS)
    project.toy("params: {trainer.command: ['${python}', -S, train.py], trainer.stop.stall: 1s}")
    project.extra = [r"+trainer.metrics.patterns=['step (?P<step>\d+) loss (?P<loss>\S+)']"]
    project.launch()
    assert [(row["state"], row["attempts"], row["loss_step"]) for row in project.rows()] == [("done", 2, 20)]


@pytest.mark.parametrize(("saves", "attempts"), [("last.pt", 2), ("notes.log", 1)])
def test_a_run_that_hangs_after_its_result_is_done(project, saves, attempts):
    script = f'echo step 20 loss 2; touch "$SWEEP_RUN_DIR/{saves}"; sleep 100'
    trainer = {"command": ["sh", "-c", script], "steps": 20, "stop": {"stall": "1s"}}
    trainer["metrics"] = {"patterns": [r"step (?P<step>\d+) loss (?P<loss>\S+)"]}
    project.write("sweep.yaml", json.dumps({"trainer": trainer, "metric": "loss"}))
    project.launch()
    assert [(row["state"], row["attempts"], row["held"]) for row in project.rows()] == [("done", attempts, False)]
    assert project.rows()[0]["reason"].startswith("after it had finished: stalled")


def test_an_error_that_the_trainer_survived_is_not_blamed_for_a_later_crash(tmp_path):
    story = Story(tmp_path)
    story.begin([10], error="[rank0]: RuntimeError: CUDA out of memory\n")
    watch = StallWatch(story.run, story.attempt)

    def cause_after_a_look(step):
        story.report([step])
        watch.stall(time.time(), lambda: True, lambda: False)
        return cause_of_crash(story.attempt, 0, 1, watch.survived)

    with story.attempt.file("stderr.log").open("a", buffering=1) as log:
        assert "out of memory" in cause_after_a_look(10)
        log.write("[rank0]: RuntimeError: Connection closed by peer\n")
        assert "closed by peer" in cause_after_a_look(20)


def test_a_line_that_repeats_the_last_step_is_no_report():
    extractor = Extractor(MetricSources(patterns=[r"step (?P<step>\d+)", r"loss (?P<loss>\S+)"]))
    lines = ["step 1 loss 2", "step 2 loss 2", "waiting at step 2 loss 2", "loss 3"]
    assert [tuple(row.values()) for line in lines for row in extractor.rows(line)] == [(1, 2), (2, 2), (2, 3)]


def test_a_failure_at_start_up_leaves_its_flops_in_the_budget(project):
    project.toy("grid: {x: [1]}\nparams: {flops: 1e9, fail_at: 1}\nbudget: {flops: 1.5e9}")
    project.extra = ["+trainer.steps=null"]
    project.launch(status=1)
    (project.root / "events.fixed").touch()
    project.launch("x=2,1", "--retry", status=1)
    assert project.states("x=2,1") == ["done", "failed"]


def test_a_launch_trains_a_run_whose_worker_was_lost_for_the_third_time(project):
    project.toy("params: {hold_at: 1}")
    for count in (1, 2, 3):
        project.sweep("launch", "--detach")
        project.await_starts(count)
        for pid in project.worker_pids():
            os.kill(pid, signal.SIGKILL)
        until(lambda: project.states() == ["interrupted"])
    project.release()
    project.launch("--retry")
    assert project.states() == ["done"]
