"""A small process that ends a worker's trainers when the worker dies, or stops renewing its lease.

The worker writes lines to it: `until T` on the monotonic clock, and `+G` or `-G` for a trainer's process group.
"""

import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress

from sweep_tool.run.attempt.processes import kill_all


class Guard:
    def __init__(self, worker: str, until: float) -> None:
        self.until = until
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, worker, str(until)],
            stdin=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
            preexec_fn=_ignore_signals,
        )

    def holds(self) -> bool:
        """Say whether trainers may still run."""
        return time.monotonic() < self.until and self.process.poll() is None

    def extend(self, until: float) -> None:
        if self.holds():  # once it has run out, the guard may have acted, so it stays run out
            self.until = until
            self.tell(f"until {until}")

    def tell(self, line: str) -> None:
        with suppress(OSError, ValueError):
            assert self.process.stdin
            self.process.stdin.write(f"{line}\n".encode())

    def close(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        self.process.wait()


def _ignore_signals() -> None:
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)  # Slurm signals every process of a job


def _read_until(deadline: float) -> bytes:
    """Wait for the worker to write. Return nothing if it has died, or if the deadline passes first."""
    readable, _, _ = select.select([sys.stdin], [], [], max(0, deadline - time.monotonic()))
    return os.read(sys.stdin.fileno(), 1 << 16) if readable else b""


def _watch(worker: str, until: float) -> None:
    groups: set[int] = set()
    unfinished = b""
    while data := _read_until(until):
        *lines, unfinished = (unfinished + data).split(b"\n")
        for line in lines:
            if line.startswith(b"until"):
                until = float(line.removeprefix(b"until"))
            elif line.startswith(b"+"):
                groups.add(int(line.removeprefix(b"+")))
            else:
                groups.discard(int(line.removeprefix(b"-")))
    kill_all(f"{worker}/", groups)
    time.sleep(0.05)  # a trainer between fork and exec had no marker yet
    kill_all(f"{worker}/")


if __name__ == "__main__":
    _, worker, until = sys.argv
    _watch(worker, float(until))
