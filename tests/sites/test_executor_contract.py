"""What holds on every executor."""

import json
import os
import shutil
import signal

import pytest
from conftest import EXECUTOR_KINDS, is_running, until

from sweep_tool.choose.registry import make_plan
from sweep_tool.sites.registry import EXECUTORS, executor_for
from sweep_tool.spec.schema.executor import EXECUTOR_SETTINGS
from sweep_tool.store.store import Store

pytestmark = pytest.mark.usefixtures("anywhere")


def test_a_sweep_runs_once_and_a_second_launch_does_nothing(project):
    project.toy("grid: {x: [1, 2, 3]}\nparams: {steps: 4}")
    project.launch()
    rows = project.rows()
    assert [(r["state"], r["x"], r["loss"], r["loss_step"], r["attempts"]) for r in rows] == [
        ("done", x, x + 0.25, 4, 1) for x in (1, 2, 3)
    ]
    assert "Nothing to launch" in project.launch().stdout
    assert len(project.events("start")) == 3


def test_retry_runs_only_the_failed_run(project):
    project.toy("grid: {x: [1, 2, 3, 4]}\nparams: {steps: 5}\nderive: {fail_at: 3 if x == 3 else None}")
    shown = project.launch(status=1).stdout
    assert "exit code 1: RuntimeError: broken at step 3" in shown
    assert "attempt-1/stderr.log" in shown
    assert project.states() == ["done", "done", "failed", "done"]
    finished = [project.store / run["id"] for run in project.status() if run["state"] == "done"]
    before = {path: path.stat().st_mtime_ns for folder in finished for path in folder.rglob("*")}
    (project.root / "events.fixed").touch()
    project.launch(status=1)
    assert len(project.events("start")) == 4
    project.launch("--retry")
    assert [event["config"]["x"] for event in project.events("start")[4:]] == [3]
    assert before == {path: path.stat().st_mtime_ns for folder in finished for path in folder.rglob("*")}


def test_two_launches_at_once_execute_each_run_once(project):
    project.toy("grid: {x: [1, 2, 3, 4, 5, 6, 7, 8]}\nparams: {delay: 0.2}")
    launches = [project.background(), project.background("name=other"), project.background()]
    assert [launch.wait(120) for launch in launches] == [0, 0, 0]
    assert sorted(event["config"]["x"] for event in project.events("start")) == list(range(1, 9))


def test_nan_is_a_result(project):
    project.toy("grid: {x: [1, 2]}\nderive: {nan: x == 2}")
    project.launch()
    project.launch("--retry")
    assert [(run["state"], run["attempts"]) for run in project.status()] == [("done", 1), ("diverged", 1)]


def test_cancel_stops_running_and_queued_runs_until_retry(project):
    project.toy("grid: {x: [1, 2]}\nparams: {steps: 3, hold_at: 2}\nresources: {cpus: 8, time: 5m}")
    limit = "executor.max_running=1" if project.extra else "executor.slots=1"
    project.sweep("launch", "--detach", limit)
    project.await_starts(1)
    assert project.states() == ["running", "queued"]
    project.sweep("cancel")
    assert [(run["state"], run["attempts"]) for run in project.status()] == [("cancelled", 1), ("cancelled", 0)]
    assert "Nothing to launch" in project.launch().stdout
    project.release()
    project.launch("--retry")
    assert {event["config"]["x"]: event["step"] for event in project.events("start")[1:]} == {
        1: project.events("saved")[0]["step"],
        2: 0,
    }


def test_an_edit_reaches_no_queued_run_and_each_finds_relative_data(project):
    project.write("helper.py", "VALUE = 1")
    project.write("data/number.txt", "10")
    (project.root.parent / "above.txt").write_text("100")
    project.write(
        "train.py",
        """
        import os, runpy, helper
        runpy.run_path("toy.py")
        total = helper.VALUE + int(open("data/number.txt").read()) + int(open("../above.txt").read())
        open(os.environ["SWEEP_METRICS"], "a").write('{"total": %d}' % total)
        """,
    )
    project.toy("grid: {x: [1, 2]}\nparams: {hold_at: 1, trainer.command: ['${python}', '${root}/train.py']}")
    limit = "executor.max_running=1" if project.extra else "executor.slots=1"
    project.sweep("launch", "--detach", limit)
    for name in ("train.py", "helper.py"):
        project.write(name, "raise SystemExit('edited')")
    project.release()
    until(lambda: project.states() == ["done"] * 2, 120)
    rows = project.rows()
    assert [row["total"] for row in rows] == [111, 111]
    assert rows[0]["code_version"] == rows[1]["code_version"] != ""


def test_text_reaches_the_trainer_unchanged(project):
    values = ['say "hi"', "it's", "$(touch hacked) `id` $HOME", "100%j", "two\nlines", "--leading", "é ☃", "a\\b", " "]
    project.toy(f"params: {json.dumps({'text': values, 'trainer.env.TEXT': values[2], 'show': ['TEXT']})}")
    project.launch("name='100% $(odd) name'")
    (event,) = project.events("start")
    assert event["argv"][1 : len(values) + 1] == event["config"]["text"] == values
    assert event["env"]["TEXT"] == values[2]
    assert not list(project.root.rglob("hacked"))


def test_a_killed_trainer_resumes_by_itself(project):
    project.toy("params: {steps: 3, hold_at: 3, save_each: true}")
    launch = project.background()
    until(lambda: [path.read_text() for path in project.store.glob("*/work/step")] == ["2"])
    os.kill(project.events("start")[0]["pid"], signal.SIGKILL)
    assert project.await_starts(2, 120)[1]["step"] == 2
    project.release()
    assert launch.wait(60) == 0


def test_a_stalled_run_is_ended(project):
    project.toy("params: {hold_at: 1, quiet: true, trainer.stop.stall: 2s}")
    project.launch(status=1)
    assert project.status()[0]["reason"].startswith("stalled")
    assert not is_running(project.events("start")[0]["pid"])


def test_logs_follow_until_the_run_ends(project):
    project.toy("params: {steps: 5, delay: 0.2}")
    project.sweep("launch", "--detach")
    assert project.run("logs", project.status()[0]["id"][:5], "--follow").stdout == "starting at 0\n"
    assert project.states() == ["done"]


def test_a_finished_run_survives_an_emptied_folder_and_a_move(project, tmp_path):
    project.toy("params: {x: 1}")
    project.launch()
    project.await_workers()
    shutil.rmtree(next(project.store.glob("*/work")))
    project.root = project.root.rename(tmp_path / "moved")
    assert [(row["state"], row["loss"]) for row in project.rows()] == [("done", 2)]


def test_the_executor_answers_for_itself(project):
    assert set(EXECUTORS) == set(EXECUTOR_SETTINGS) == set(EXECUTOR_KINDS)  # so this file runs on every one
    project.toy("resources: {gpus: 0, time: 5m}")
    plan = make_plan(project.file, project.extra)
    executor, again = (executor_for(plan, Store(project.store)) for _ in range(2))
    shape = plan.points[0].run.resources
    assert executor.pool == again.pool != ""
    assert executor.check([shape]) == []
    assert (executor.gpus_for(shape), executor.at_once(shape, runs=1)) == (0, 1)
    assert executor.place in project.launch().stdout
    until(lambda: not project.worker_pids())
    store = Store(project.store)
    (launch,) = store.launches("sweep")
    assert executor.submit(launch).notes == []
    until(lambda: executor.monitor(store, "sweep", [launch], store.now).why_waiting(launch, *launch.shapes()) is None)
    assert len(project.events("start")) == 1
