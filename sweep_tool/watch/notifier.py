"""For a sweep with `notify`, starts the program that tells the user what is new, where it cannot hold up a run."""

import os
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from sweep_tool.run.attempt.supervisor import Task
from sweep_tool.run.worker import Watcher, Worker
from sweep_tool.store.files import modified
from sweep_tool.store.launches import Launch
from sweep_tool.store.records import Ending, State
from sweep_tool.store.store import Store

_GATHERING = 5.0  # seconds after a failure, in which others with its cause join its message
_SHORTEST_PAUSE, _LONGEST_PAUSE = 5.0, 300.0  # between looks for runs that are off track
_LAST_WAIT = 120.0


def start_notifier(store: Store, file: Path, overrides: Iterable[str]) -> subprocess.Popen[bytes] | None:
    """It has a session of its own, so that a message under way outlives the caller."""
    with suppress(OSError):
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "sweep_tool.watch.notifications", str(file), *overrides],
            env=os.environ | {"SWEEP_STORE": str(store.path)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
    return None


def wait_for(process: subprocess.Popen[bytes] | None) -> None:
    with suppress(subprocess.TimeoutExpired):
        if process:
            process.wait(_LAST_WAIT)


class Notifier(Watcher):
    """One worker's part. Whatever it misses, the next look by any worker or launch finds."""

    def __init__(self, worker: Worker) -> None:
        super().__init__(worker)
        self.store = worker.store
        self.process: subprocess.Popen[bytes] | None = None
        self.began = time.monotonic()
        self.next_routine_look = self.began + _SHORTEST_PAUSE
        self.after_failure: float | None = None

    def after(self, task: Task, ending: Ending) -> None:
        if ending.state in (State.FAILED, State.DIVERGED):
            self.after_failure = self.after_failure or time.monotonic() + _GATHERING

    def tick(self) -> None:
        now = time.monotonic()
        has_failure = self.after_failure is not None and now > self.after_failure
        if not (has_failure or now > self.next_routine_look) or (self.process and self.process.poll() is None):
            return
        pause = min(_LONGEST_PAUSE, max(_SHORTEST_PAUSE, (now - self.began) / 10))
        self.next_routine_look = now + pause
        launch = _latest_that_notifies(self.worker.backlog.launches.values())
        if launch and (has_failure or self._takes_routine_look(launch, pause)):
            self._start(launch)
        if has_failure:
            self.after_failure = None

    def _takes_routine_look(self, launch: Launch, pause: float) -> bool:
        """Of a sweep's many workers, let about one look in each pause."""
        marker = launch.path / "last-look"
        with suppress(OSError):
            if self.store.now() - (modified(marker) or 0) > 0.9 * pause:
                marker.touch()
                return True
        return False

    def _start(self, launch: Launch) -> None:
        manifest = launch.manifest
        self.process = start_notifier(self.store, Path(manifest.locations["root"], manifest.file), manifest.overrides)

    def finish(self) -> None:
        """Look once more, if this worker may be the last or has a failure to tell of."""
        launch = _latest_that_notifies(self.worker.backlog.launches.values())
        with suppress(OSError):
            if launch and (self.after_failure or not launch.is_open()):
                self._start(launch)
        wait_for(self.process)


def _latest_that_notifies(launches: Iterable[Launch]) -> Launch | None:
    return max((each for each in launches if each.manifest.notifies), key=lambda each: each.id, default=None)
