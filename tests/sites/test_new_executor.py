"""The seam is as small as the manual says: three methods, and a model of the settings."""

import subprocess
from typing import ClassVar, Literal

import sweep_tool
from sweep_tool.sites.executor import Executor, JobMonitor, Submitted, worker_command
from sweep_tool.sites.registry import EXECUTORS
from sweep_tool.spec.schema.executor import EXECUTOR_SETTINGS, CommonSettings


class QueueSettings(CommonSettings):
    kind: Literal["queue"]


class QueueMonitor(JobMonitor):
    def why_waiting(self, launch, shape):
        job = QueueExecutor.jobs.get(launch.id)
        return "in the queue" if job and job.poll() is None else None

    def cancel_spare_jobs(self, busy):
        pass


class QueueExecutor(Executor):
    monitor = QueueMonitor
    place = "in the queue"
    jobs: ClassVar = {}

    def submit(self, launch):
        if launch.id in self.jobs:
            return Submitted()
        self.jobs[launch.id] = subprocess.Popen(worker_command(launch))
        return Submitted(started=1)


def test_a_third_executor_trains_a_sweep(project, monkeypatch):
    monkeypatch.setitem(EXECUTORS, "queue", QueueExecutor)
    monkeypatch.setitem(EXECUTOR_SETTINGS, "queue", QueueSettings)
    project.write("conf/executor/queue.yaml", "kind: queue")
    project.toy("executor: queue\ngrid: {x: [1, 2, 3]}")
    runs = sweep_tool.launch(project.file, wait=True)
    assert set(runs.state) == {"done"} and runs.loss.tolist() == [2, 3, 4]
    (job,) = QueueExecutor.jobs.values()
    assert job.wait(30) == 0
