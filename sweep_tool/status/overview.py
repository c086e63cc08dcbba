"""A project's sweeps, from the store alone."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sweep_tool.status.survey import Survey
from sweep_tool.store.files import Damaged
from sweep_tool.store.launches import Launch
from sweep_tool.store.store import Store
from sweep_tool.sweepfile.project import store_path


@dataclass(frozen=True)
class Listed:
    name: str
    file: str  # relative to the project root
    launched: str | None
    states: Counter[str]  # of every run launched under its name


def list_sweeps(root: Path) -> list[Listed]:
    """List the sweeps, most recently launched first, and then the files of sweeps/ that never were."""
    store = Store(store_path(root))
    newest_first: dict[str, list[Launch]] = {}
    for launch in reversed(store.all_launches()):
        with suppress(Damaged):
            newest_first.setdefault(launch.manifest.sweep, []).append(launch)
    found = []
    for name, launches in newest_first.items():
        statuses = Survey(store, name).statuses({id for launch in launches for id in launch.wanted()})
        states = Counter(status.state.value for status in statuses.values())
        newest = launches[0]
        found.append(Listed(name, newest.manifest.file, f"{newest.began:%Y-%m-%d %H:%M} UTC", states))
    launched = {each.file for each in found}
    files = (path.relative_to(root) for path in sorted(root.glob("sweeps/*.y*ml")))
    return found + [Listed(path.stem, str(path), None, Counter()) for path in files if str(path) not in launched]
