"""Scalars from TensorBoard event files that are still being written.

TensorBoard's protobuf classes decode each record, but the file is cut into records here. TensorBoard's own loader
stops for good at a damaged record, which would lose the rest of a run's metrics. It also checksums every image in
Python, at about 5 MB a second, while the worker waits.
"""

import importlib.util
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sweep_tool.errors import SweepError

_HEADER = struct.Struct("<QI")  # a record's length, and a checksum of that
_FOOTER_SIZE = 4  # a checksum of the record
_MAX_RECORD = 1 << 20  # larger ones hold images or graphs
_SPLITS = ("train", "validation", "eval", "test")  # Keras writes the same tag to a folder for each split
_DT_FLOAT, _DT_DOUBLE = 1, 2  # from TensorFlow's types.proto
_TENSOR_FORMATS = {_DT_FLOAT: struct.Struct("<f"), _DT_DOUBLE: struct.Struct("<d")}


def require_tensorboard() -> None:
    """Raise an error that says what to install if the optional package is missing."""
    if not importlib.util.find_spec("tensorboard"):
        raise SweepError("trainer.metrics.tensorboard: reading events needs a package; pip install tensorboard")


class Events:
    """Follows the event files in some folders. Attempts share those, so `since` and `until` select one by time."""

    def __init__(self, folders: list[Path], since: float, until: float) -> None:
        self.folders = folders
        self.since = since
        self.until = until
        self.offsets: dict[Path, int] = {}

    def read(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield a folder and a row of scalars, with its `step`, for each event written since the last call."""
        from google.protobuf.message import DecodeError
        from tensorboard.compat.proto.event_pb2 import Event

        for path in sorted({path for folder in self.folders for path in folder.rglob("*tfevents*")}):
            prefix = f"{path.parent.name}/" if path.parent.name in _SPLITS else ""
            for record in self._records(path):
                try:
                    event = Event.FromString(record)
                except DecodeError:
                    continue
                scalars = {prefix + value.tag: _scalar(value) for value in event.summary.value}
                values = {tag: value for tag, value in scalars.items() if value is not None}
                if values and self.since <= event.wall_time <= self.until:
                    yield str(path.parent), {"step": event.step, **values}

    def _records(self, path: Path) -> Iterator[bytes]:
        """Yield a file's new records. One that is only partly written is left for the next call."""
        try:
            size = path.stat().st_size
            with path.open("rb") as file:
                while (start := self.offsets.get(path, 0)) + _HEADER.size <= size:
                    file.seek(start)
                    length, _checksum = _HEADER.unpack(file.read(_HEADER.size))
                    end = start + _HEADER.size + length + _FOOTER_SIZE
                    if end > size:
                        return
                    self.offsets[path] = end
                    if length <= _MAX_RECORD:
                        yield file.read(length)
        except (OSError, struct.error):
            return


def _scalar(value: Any) -> float | None:
    """Return the number in a summary value, or None if it holds something else, such as a histogram."""
    if value.HasField("simple_value"):
        return float(f"{value.simple_value:.8g}")  # it is stored in 32 bits
    if value.metadata.plugin_data.plugin_name not in ("", "scalars") or value.tensor.tensor_shape.dim:
        return None
    tensor = value.tensor
    packing = _TENSOR_FORMATS.get(tensor.dtype)
    if packing and len(tensor.tensor_content) == packing.size:
        (number,) = packing.unpack(tensor.tensor_content)
        return number
    numbers = [*tensor.float_val, *tensor.double_val]
    return numbers[0] if numbers else None
