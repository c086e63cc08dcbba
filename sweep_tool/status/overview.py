"""A project's sweeps, found from the store."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sweep_tool.errors import SweepError
from sweep_tool.spec.project import store_path
from sweep_tool.status.opening import Others, Query, open_results
from sweep_tool.status.survey import Survey
from sweep_tool.status.view import View
from sweep_tool.store.launches import Launch
from sweep_tool.store.ownership import Owner, Project
from sweep_tool.store.store import Store


@dataclass(frozen=True)
class Listed:
    name: str
    file: str  # relative to the project root, unless it is another project's
    launched: str | None
    states: Counter[str]  # of every run launched under its name


def list_sweeps(root: Path) -> list[Listed]:
    """List the sweeps, most recently launched first, and then the files of sweeps/ that never were."""
    store = Store(store_path(root))
    project = Project(root, store)
    sweeps: dict[Owner, list[Launch]] = {}
    for launch in reversed(store.all_launches()):
        if launch.is_readable():
            owner = next((owner for owner in sweeps if owner.owns(launch)), None) or _owner_of(launch, project)
            sweeps.setdefault(owner, []).insert(0, launch)
    found = []
    for owner, launches in sweeps.items():
        view = open_as_launched(launches, project)
        survey = view.survey if view and view.name == owner.name else Survey(store, owner.name)
        statuses = survey.statuses({id for launch in launches for id in launch.wanted()})
        if view:  # only its file can say whether a finished run diverged
            statuses |= {row.id: row.status for row in view.rows if row.id in statuses}
        states = Counter(status.state.value for status in statuses.values())
        file = owner.file if owner.project is project else str(owner.project.root / owner.file)
        found.append(Listed(owner.name, file, f"{launches[-1].began:%Y-%m-%d %H:%M} UTC", states))
    launched = {each.file for each in found}
    files = (path.relative_to(root) for path in sorted(root.glob("sweeps/*.y*ml")))
    return found + [Listed(path.stem, str(path), None, Counter()) for path in files if str(path) not in launched]


def _owner_of(launch: Launch, project: Project) -> Owner:
    manifest = launch.manifest
    ours = Owner(project, manifest.sweep, manifest.file)
    return ours if ours.owns(launch) else Owner.of(project.store, launch)


def open_as_launched(launches: list[Launch], project: Project, file: Path | None = None) -> View | None:
    """Open the sweep of the last of these launches, or of `file`, with all its runs.

    Return None if that is not possible, as when the file has been removed or is being edited.
    """
    queries = [Query(file, others=Others.ALL)] if file else []
    for launch in launches[-1:]:
        owner = _owner_of(launch, project)
        queries.append(Query(owner.project.root / owner.file, tuple(launch.manifest.overrides), others=Others.ALL))
    for query in queries:
        with suppress(SweepError, OSError):
            view = open_results(query)
            if view.store.path == project.store.path:
                return view
    return None
