"""This machine as a worker's site: its cores, memory and GPUs, shared out among runs."""

import math
import os
import signal
from contextlib import suppress
from pathlib import Path

import psutil

from sweep_tool.run.site import Grant, Site
from sweep_tool.sites.local.gpus import driver_version, kind_of, lock, lock_names, visibility
from sweep_tool.spec.language.values import parse_megabytes
from sweep_tool.spec.schema.executor import Local, Resources
from sweep_tool.store.records import Claim, State, StopNote
from sweep_tool.store.workers import WorkerRecord


def count_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # a container's quota
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def gpus_for(resources: Resources, devices: list[str]) -> float:
    """Return the GPUs that a run gets here. One that does not say gets one, if there is any."""
    return min(1, len(devices)) if resources.gpus is None else resources.gpus


class Machine(Site):
    def __init__(self, settings: Local, pool: str, devices: list[str]) -> None:
        self.slots = settings.slots
        self.pool = pool
        self.devices = devices
        self.lock_names = lock_names(devices)
        self.cores = count_cores()
        self.megabytes = psutil.virtual_memory().total >> 20
        self.granted: list[tuple[Grant, Resources]] = []
        self.locks: dict[str, int] = {}

    def is_spare(self, elders: list[WorkerRecord]) -> bool:
        return any(elder.pool == self.pool for elder in elders)

    def _has_room(self, resources: Resources) -> bool:
        """Say whether a run fits beside those under way. A run that would be alone always does."""
        if not self.granted:
            return True
        together = [resources, *(other for _, other in self.granted)]
        if sum(parse_megabytes(each.mem) for each in together if each.mem) > self.megabytes:
            return False
        if self.slots:
            return len(together) <= self.slots
        return sum(each.cpus for each in together) <= self.cores

    def grant(self, resources: Resources) -> Grant | None:
        if not self._has_room(resources):
            return None
        gpus = gpus_for(resources, self.devices)
        chosen: list[str] = []
        for device in sorted(self.devices, key=self._load):
            has_room = self._load(device) + min(gpus, 1) < 1.001  # shares such as thirds may add up to just over 1
            if len(chosen) < math.ceil(gpus) and has_room and self._hold(device):
                chosen.append(device)
        if len(chosen) < math.ceil(gpus):
            self._unlock_idle()
            return None
        grant = Grant(
            gpus=gpus,
            gpu_kind=kind_of(tuple(chosen)) if chosen else "",
            driver=driver_version() if chosen else "",
            env=visibility(chosen),
            devices=tuple(chosen),
        )
        self.granted.append((grant, resources))
        return grant

    def _load(self, device: str) -> float:
        return sum(min(grant.gpus, 1) for grant, _ in self.granted if device in grant.devices)

    def _hold(self, device: str) -> bool:
        if device not in self.locks and (descriptor := lock(self.lock_names[device])) is not None:
            self.locks[device] = descriptor
        return device in self.locks

    def _unlock_idle(self) -> None:
        for device in [device for device in self.locks if not self._load(device)]:
            os.close(self.locks.pop(device))

    def release(self, grant: Grant, *, used: bool) -> None:
        self.granted = [(other, resources) for other, resources in self.granted if other is not grant]
        self._unlock_idle()

    def stop_note(self, signals: list[int], grace: float) -> StopNote | None:
        return StopNote(State.INTERRUPTED, f"its worker got {signal.Signals(signals[0]).name}") if signals else None

    def waits_for(self, held: list[Claim], waiting: int) -> bool:
        return bool(held or waiting)  # for a GPU that another sweep has, or to take over if another worker dies
