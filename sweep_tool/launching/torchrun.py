"""Warnings about what this environment's torch cannot do. Its files are read, since importing it takes seconds."""

import importlib.util
from pathlib import Path

from sweep_tool.language.values import parse_duration
from sweep_tool.planning.command import FORWARDED_SIGNALS, uses_launcher
from sweep_tool.planning.run import Run

_BUILT_IN_GRACE = 30  # seconds, after which an older torchrun kills its ranks
_SOURCES = ("distributed/run.py", "distributed/launcher/api.py")


def _torchrun_source() -> str | None:
    spec = importlib.util.find_spec("torch")
    if not (spec and spec.origin):
        return None
    paths = (Path(spec.origin).parent / name for name in _SOURCES)
    return "".join(path.read_text(errors="replace") for path in paths if path.is_file())


def torchrun_limits(runs: list[Run]) -> list[str]:
    stops = {run.trainer.stop for run in runs if run.trainer.launcher.kind == "torchrun" and uses_launcher(run)}
    source = _torchrun_source() if stops else None
    if source is None:
        return []
    found = []
    if "signals-to-handle" not in source and any(stop.signal not in FORWARDED_SIGNALS for stop in stops):
        found.append(
            "the torchrun installed here cannot pass on this stop.signal, and would refuse to start; "
            f"use one of {', '.join(FORWARDED_SIGNALS)}, or a newer torch"
        )
    is_too_long = any(parse_duration(stop.grace) > _BUILT_IN_GRACE for stop in stops)
    if "TORCH_ELASTIC_SHUTDOWN_TIMEOUT" not in source and is_too_long:
        found.append(
            f"the torchrun installed here kills its ranks {_BUILT_IN_GRACE} s after the stop signal, whatever "
            "stop.grace says; if a save takes longer, use a newer torch"
        )
    return found
