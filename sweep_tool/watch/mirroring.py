"""For a sweep with a `wandb` section, a worker starts `sweep sync` on its runs, where W&B cannot hold it up."""

import os
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress

from sweep_tool.run.attempt.supervisor import Task
from sweep_tool.run.worker import Watcher, Worker
from sweep_tool.store.launches import Launch
from sweep_tool.store.records import Ending

_EVERY = 300.0
_LAST_WAIT = 60.0
_AT_ONCE = 400  # ids in one expression


class Mirroring(Watcher):
    def __init__(self, worker: Worker) -> None:
        super().__init__(worker)
        self.unsent: dict[Launch, set[str]] = defaultdict(set)
        self.process: subprocess.Popen[bytes] | None = None
        self.due = time.monotonic() + _EVERY / 10

    def _note(self, task: Task) -> None:
        if task.launch.manifest.mirrors:
            self.unsent[task.launch].add(task.run.id)

    def after(self, task: Task, ending: Ending) -> None:
        self._note(task)

    def tick(self) -> None:
        for supervisor in self.worker.active:
            self._note(supervisor.task)
        if self.unsent and time.monotonic() > self.due and (self.process is None or self.process.poll() is not None):
            self.due = time.monotonic() + _EVERY
            self._start()

    def _start(self) -> None:
        launch, ids = self.unsent.popitem()
        now = sorted(ids)[:_AT_ONCE]
        if rest := ids - set(now):
            self.unsent[launch] = rest
        manifest = launch.manifest
        words = [
            "sync",
            f"{manifest.locations['root']}/{manifest.file}",
            *manifest.overrides,
            "--all",
            "--where",
            f"run_id in {now}",
        ]
        with suppress(OSError):
            env = os.environ | {"SWEEP_STORE": str(self.worker.store.path)}
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "sweep_tool", *words], env=env, stdin=subprocess.DEVNULL
            )

    def finish(self) -> None:
        """Send what is left, but give up after a minute."""
        deadline = time.monotonic() + _LAST_WAIT
        while self.process or self.unsent:
            if self.process:
                try:
                    self.process.wait(max(0.0, deadline - time.monotonic()))
                except subprocess.TimeoutExpired:
                    self.process.kill()
                    return
            self.process = None
            if self.unsent:
                self._start()
