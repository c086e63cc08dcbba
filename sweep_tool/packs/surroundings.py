"""Writing down what a sweep's plan found outside the files that go into its pack. See `planning/as_packed.py`."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from sweep_tool.packs.format import OUTSIDE
from sweep_tool.planning.as_packed import AsPacked, Input
from sweep_tool.planning.plan import Plan


def surroundings(plans: list[Plan], copies: Mapping[Path, bytes]) -> AsPacked:
    """`plans` are of one sweep file. `copies` has what the pack holds for each of the project's files."""
    found = AsPacked()
    for plan in plans:
        files = plan.planner.files
        found.variables.update(_variables(plan, copies))
        found.matches |= files.matches
        found.texts |= {written: text for written, (path, text) in files.texts.items() if _normal(path) not in copies}
        for written, (path, digest) in files.inputs.items():
            copy = copies.get(_normal(path))
            packed = None if copy is None else hashlib.sha256(copy).hexdigest()
            if packed != digest:
                found.inputs[written] = Input(original=digest, packed=packed)
    return found


def _variables(plan: Plan, copies: Mapping[Path, bytes]) -> Iterator[tuple[str, str]]:
    """A folder of this machine is kept only if the runs rest on it."""
    for name, value in plan.planner.files.variables.items():
        if value is None:
            continue
        if not os.path.isabs(value) or _rests_on(plan, value):
            yield name, value
        elif any(name.encode() in content for content in copies.values()):
            yield name, f"{OUTSIDE}/{name}"


def _rests_on(plan: Plan, folder: str) -> bool:
    files = plan.planner.files
    return any(folder in written for written in (*files.matches, *files.texts)) or any(
        folder in repr((point.params, point.run.trainer)) for point in plan.points
    )


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path))
