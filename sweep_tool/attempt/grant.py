"""What a worker's site sets aside for one attempt."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Grant:
    gpus: float = 0.0  # on each node
    devices: tuple[str, ...] = ()  # which ones, where the worker itself shares them out
    env: dict[str, str] = field(default_factory=dict)
    master: str = "127.0.0.1"  # the first node's address
    prefix: tuple[str, ...] = ()  # words before the trainer's command
    orders: Path | None = None  # where the followers on other nodes look
    settle: float = 0.0  # seconds by which a stop signal may reach a trainer before it reaches the worker
