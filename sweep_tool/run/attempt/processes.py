"""Processes on this host: naming them, proving them dead, and finding all that a trainer started."""

import hashlib
import os
import re
import signal
import socket
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

# Every process of an attempt inherits this variable, as "<worker>/<run>/<attempt>", even one that leaves its session.
MARKER = "SWEEP_ATTEMPT"

_STATE_FIELD, _START_FIELD = 0, 19  # in /proc/PID/stat, counted from the end of the program's name
_UNMARKED = "-"


@cache
def host_id() -> str:
    """Name this host's current table of processes. The name differs after a reboot, and inside a container."""
    parts = [socket.gethostname()]
    try:
        parts += [Path("/proc/sys/kernel/random/boot_id").read_text(), os.readlink("/proc/self/ns/pid")]
    except OSError:
        parts.append(str(int(psutil.boot_time())))
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:8]


def _birth(pid: int) -> str | None:
    """Return when a process began, which tells it from a later one with its number. Return None if it has ended."""
    if psutil.LINUX:  # in clock ticks since boot, which setting the time does not change
        with suppress(OSError, IndexError):
            _, _, after_name = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")
            fields = after_name.split()
            is_dead = fields[_STATE_FIELD] in (b"Z", b"X")
            return None if is_dead else fields[_START_FIELD].decode()
        return None
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else str(int(process.create_time()))
    return None


def process_id(pid: int | None = None) -> str:
    """Name a process, by default this one, so that no other on any host or at any time has the name."""
    pid = pid or os.getpid()
    return f"{host_id()}-{pid}-{_birth(pid)}"


def is_alive(process: str) -> bool | None:
    """Say whether a process lives, given a name that starts with its `process_id`. None means this host cannot tell."""
    named = re.match(rf"{host_id()}-(\d+)-([^-]*)", process)
    if not named:
        return None
    pid, birth = named.groups()
    if _birth(int(pid)) == birth:
        return True
    hidden = psutil.LINUX and not os.path.exists(f"/proc/{pid}") and psutil.pid_exists(int(pid))  # another user's
    return None if hidden else False


class Census:
    """Finds marked processes. It remembers the others for a moment, so that frequent counts stay cheap."""

    def __init__(self) -> None:
        self.markers: dict[int, str] = {}
        self.taken = 0.0

    def find(self, prefix: str, groups: Iterable[int] = ()) -> list[int]:
        """List the processes whose marker starts with `prefix`, and those in `groups`, which may have cleared it."""
        if time.monotonic() - self.taken > 2:  # long enough for a number to be used again
            self.markers, self.taken = {}, time.monotonic()
        pids = psutil.pids()
        self.markers = {pid: self.markers.get(pid) or _marker(pid) for pid in pids}
        found = [pid for pid, marker in self.markers.items() if marker.startswith(prefix)]
        if groups := {group for group in groups if _group_exists(group)}:
            found += [pid for pid in pids if _group_of(pid) in groups and pid not in found]
        return [pid for pid in found if pid != os.getpid() and _birth(pid)]


def _marker(pid: int) -> str:
    try:
        variables = psutil.Process(pid).environ()
    except (psutil.Error, OSError):
        return _UNMARKED
    if not variables:  # as it is during exec, so look again next time
        return ""
    return variables.get(MARKER, _UNMARKED)


def _group_exists(group: int) -> bool:
    with suppress(OSError):
        os.killpg(group, 0)
        return True
    return False


def _group_of(pid: int) -> int | None:
    with suppress(OSError):
        return os.getpgid(pid)
    return None


def parent_of(pid: int) -> int | None:
    with suppress(psutil.Error):
        return psutil.Process(pid).ppid()
    return None


def send(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)


def kill_all(prefix: str, groups: Iterable[int] = (), patience: float = 10) -> bool:
    """Kill the marked processes until none is left. Return False if some are stuck in the kernel."""
    deadline = time.monotonic() + patience
    while pids := Census().find(prefix, groups):
        if time.monotonic() > deadline:
            return False
        send(pids, signal.SIGKILL)
        time.sleep(0.01)
    return True
