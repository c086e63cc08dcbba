"""Trainers that are stopped at an awkward moment: during a save, or just before their end."""

import os
import signal

import pytest
from conftest import until

RESUMES = """
import os, sys
folder, load = os.environ["SWEEP_RUN_DIR"], sys.argv[1:]
if not load and not os.path.exists(folder + "/began"):
    for name, text in eval(os.environ["FILES"]):
        open(f"{folder}/{name}", "w").write(text)
        os.utime(f"{folder}/{name}", (0, len(os.listdir(folder))))
    open(folder + "/began", "w")
    os.kill(os.getpid(), 9)
print("step 9 loss", int(open(load[0].partition("=")[2]).read()) if load else 0)
"""
SWEEP = """
trainer:
  command: ["${python}", -S, train.py]
  env: {FILES: "%s"}
  metrics: {patterns: ['step (?P<step>\\d+) loss (?P<loss>\\S+)']}
  resume: {if_exists: "${run.dir}/state*", order: time, args: {load: "${run.checkpoint}/state${run.wildcard}"}}
metric: loss
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "loss", "attempts"),
    [
        ([("state_1", "1"), ("state", "2")], 2, 2),
        ([("state_1", "1"), ("state_2", "torn"), ("state", "")], 1, 4),
        ([("state", "")], 0, 3),
        ([("state", "torn")], None, 2),  # which starting again would overwrite
        ([("state_1", "1"), ("state_2", "x"), ("state_3", "x"), ("state_4", "x")], None, 4),
    ],
)
def test_a_resume_falls_back_past_a_torn_checkpoint(project, files, loss, attempts):
    project.write("train.py", RESUMES)
    project.write("sweep.yaml", SWEEP % files)
    project.launch(status=int(loss is None))
    (row,) = project.rows()
    assert (row["state"], row.get("loss"), row["attempts"]) == ("failed" if loss is None else "done", loss, attempts)


@pytest.mark.parametrize(
    ("params", "state"),
    [("on_term: ignore", "done"), ("exit_on_term: 0", "interrupted")],
)
def test_a_run_that_reaches_its_end_in_its_grace_time_is_done(project, params, state):
    project.toy(f"params: {{steps: 3, hold_at: 2, {params}}}")
    launch = project.background()
    project.await_starts(1)
    os.killpg(launch.pid, signal.SIGINT)
    until(lambda: any(project.store.glob("*/attempt-1/stopping.json")))
    until(lambda: "ignore" in params or project.events("saved"))
    project.release()
    assert launch.wait(60) == 130 and project.states() == [state]
