"""For a sweep with a `wandb` section, a worker starts `sweep sync` on its runs, where W&B cannot hold it up."""

import os
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from sweep_tool.store.launches import Launch

_EVERY = 300.0
_LAST_WAIT = 60.0
_AT_ONCE = 400  # ids in one expression


class Mirroring:
    def __init__(self, store: Path) -> None:
        self.store = store
        self.unsent: dict[Launch, set[str]] = defaultdict(set)
        self.process: subprocess.Popen[bytes] | None = None
        self.due = time.monotonic() + _EVERY / 10

    def note(self, launch: Launch, run_id: str) -> None:
        if launch.manifest.mirrors:
            self.unsent[launch].add(run_id)

    def tick(self) -> None:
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
            env = os.environ | {"SWEEP_STORE": str(self.store)}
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
