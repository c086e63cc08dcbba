"""Scalars from TensorBoard event files that are still being written."""

import importlib.util
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sweep_tool.errors import SweepError

_HEADER = struct.Struct("<QI")  # a record's length, and a checksum of that
_FOOTER = 4
_MAX_RECORD = 1 << 20  # larger ones hold images or graphs


def require_tensorboard() -> None:
    if not importlib.util.find_spec("tensorboard"):
        raise SweepError("trainer.metrics.tensorboard: reading events needs a package; pip install tensorboard")


class Events:
    """Attempts share a folder of events, so those of one attempt are told by their time."""

    def __init__(self, folder: Path, since: float, until: float) -> None:
        self.folder = folder
        self.since = since
        self.until = until
        self.offsets: dict[Path, int] = {}

    def read(self) -> Iterator[dict[str, Any]]:
        from google.protobuf.message import DecodeError
        from tensorboard.compat.proto.event_pb2 import Event

        for path in sorted(self.folder.rglob("*tfevents*")):
            # Keras writes one tag to both train/ and validation/.
            prefix = f"{path.parent.name}/" if path.parent.name in ("train", "validation", "eval", "test") else ""
            for record in self._records(path):
                try:
                    event = Event.FromString(record)
                except DecodeError:
                    continue
                scalars = {prefix + value.tag: _scalar(value) for value in event.summary.value}
                values = {tag: value for tag, value in scalars.items() if value is not None}
                if values and self.since <= event.wall_time <= self.until:
                    yield {"step": event.step, **values}

    def _records(self, path: Path) -> Iterator[bytes]:
        try:
            size = path.stat().st_size
            with path.open("rb") as file:
                while (start := self.offsets.get(path, 0)) + _HEADER.size <= size:
                    file.seek(start)
                    length, _ = _HEADER.unpack(file.read(_HEADER.size))
                    end = start + _HEADER.size + length + _FOOTER
                    if end > size:
                        return
                    self.offsets[path] = end
                    if length <= _MAX_RECORD:
                        yield file.read(length)
        except (OSError, struct.error):
            return


def _scalar(value: Any) -> float | None:
    if value.HasField("simple_value"):
        return float(f"{value.simple_value:.8g}")  # it is stored in 32 bits
    if value.metadata.plugin_data.plugin_name not in ("", "scalars") or value.tensor.tensor_shape.dim:
        return None
    tensor = value.tensor
    packed = {1: "<f", 2: "<d"}.get(tensor.dtype)
    if packed and len(tensor.tensor_content) == struct.calcsize(packed):
        return struct.unpack(packed, tensor.tensor_content)[0]
    return next(iter((*tensor.float_val, *tensor.double_val)), None)
