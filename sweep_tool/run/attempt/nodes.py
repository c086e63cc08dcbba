"""Runs on several nodes. The first node's worker leaves orders in a file, and a follower on each other node obeys."""

import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from sweep_tool.run.attempt.guard import Guard
from sweep_tool.run.attempt.processes import Census, process_id
from sweep_tool.run.attempt.trainer_process import ProcessSpec, TrainerProcess
from sweep_tool.store import files
from sweep_tool.store.files import patiently
from sweep_tool.store.store import Store


@dataclass
class Orders:
    worker: str = ""
    specs: list[dict[str, Any]] = field(default_factory=list)  # a ProcessSpec for each node
    grace: float | None = None  # set to stop the trainer
    dismissed: bool = False


def _exit_file(spec: ProcessSpec) -> Path:
    return Path(spec.stdout.removesuffix(".log") + ".exit")


class Followers:
    """The other nodes of one attempt, as the first sees them."""

    def __init__(self, path: Path, worker: str, specs: list[ProcessSpec]) -> None:
        self.path = path
        self.specs = specs
        self.orders = Orders(worker, [vars(spec) for spec in specs])
        files.replace(path, files.encode(self.orders))

    def stop(self, grace: float) -> None:
        if self.orders.grace is None or grace < self.orders.grace:
            self.orders.grace = grace
            with suppress(OSError):
                files.replace(self.path, files.encode(self.orders))

    def poll(self) -> list[int | None]:
        """Return each other node's exit code, or None while it runs."""
        first, *others = self.specs
        present = files.names_in(Path(first.stdout).parent)
        paths = map(_exit_file, others)
        return [int(files.tail(path) or 1) if path.name in present else None for path in paths]


def dismiss(path: Path) -> None:
    files.replace(path, files.encode(Orders(dismissed=True)))


def _read_orders(path: Path) -> Orders:
    with suppress(files.Damaged, OSError):  # no orders: carry on, and look again
        if path.name in files.names_in(path.parent):
            return files.read_record(Orders, path) or Orders()
    return Orders()


def follow(store: Store, path: Path, node: int, lease: float) -> None:
    """Run this node's part of each attempt that the orders at `path` name, until they dismiss it."""
    served = ""
    while not (orders := _read_orders(path)).dismissed:
        spec = ProcessSpec(**orders.specs[node]) if node < len(orders.specs) else None
        if spec and spec.marker != served:
            served = spec.marker
            code = _run(store, path, orders.worker, spec, lease)
            patiently(partial(files.replace, _exit_file(spec), str(code)), lease)
        time.sleep(0.2)


def _run(store: Store, path: Path, leader: str, spec: ProcessSpec, lease: float) -> int:
    """Run one trainer and return its exit code. It may run for as long as this node sees the leader's heartbeat."""
    name = process_id()
    guard = Guard(name, time.monotonic() + lease)
    try:
        trainer = TrainerProcess(replace(spec, marker=f"{name}/"), guard, Census())
        seen = None
        while (code := trainer.poll()) is None:
            looked = time.monotonic()
            with suppress(OSError):  # the lease runs out unless a later look succeeds
                if (beat := store.workers.last_beat(leader)) not in (seen, None):
                    seen = beat
                    guard.extend(looked + lease)
            orders = _read_orders(path)
            if orders.dismissed or not guard.holds():
                trainer.stop(0)
            elif orders.grace is not None:
                trainer.stop(orders.grace)
            time.sleep(0.2)
        return code
    finally:
        guard.close()
