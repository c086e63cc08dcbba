"""A cache of a large sweep's points, which spares `status` and `results` planning it.

It records all that its contents depend on, and can be deleted at any time.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweep_tool.choose.rows import label_of
from sweep_tool.planning.plan import Plan
from sweep_tool.planning.run import Run
from sweep_tool.spec.project import store_path
from sweep_tool.spec.sweep import Sweep
from sweep_tool.store.cache import MANY, Cache, IndexedStore
from sweep_tool.store.files import NOT_FOUND, short_hash

_PACKAGE = Path(__file__).parents[1]
# The code that decides what the index holds. After an upgrade that changes it, the old index must not be found.
PLANNING_CODE = ("roles/*.py", "*.py", "spec/**/*.py", "planning/*.py", "status/*.py", "store/records.py")
_NOT_PLANNED = ("fit", "expect", "stop", "notify", "wandb")  # the sections that decide nothing that `Points` holds


@dataclass
class Points:
    """These hold until an edit changes what the sweep plans."""

    key: str
    variables: dict[str, str]  # of the environment that planning read, each with a hash of its value
    varied: list[str]
    roles: dict[str, Any]  # see `Roles.saved`
    ids: list[str]
    params: list[dict[str, Any]]
    labels: list[dict[str, Any]]  # the fields of each distinct label
    label_numbers: list[int]  # for each point

    def suit_the_environment(self) -> bool:
        return self.variables == _variables(self.variables)


@dataclass
class OtherParams:
    """The parameters of other runs launched under the name. These hold only until the next launch."""

    key: str
    params: dict[str, dict[str, Any]]


def _stamp(path: Path) -> tuple[Any, ...]:
    """Return what changes when a file is edited or replaced."""
    try:
        status = path.stat()
    except NOT_FOUND:  # a link that leads nowhere
        return (str(path),)
    return str(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _conf_stamps(conf: Path) -> Iterator[Any]:
    """Stamp the folders and YAML files of a conf/, including those behind links, as Hydra follows them too."""
    seen = set()
    for parent, folders, names in os.walk(conf, followlinks=True):
        real = os.path.realpath(parent)
        yield parent, real
        if real in seen:  # it is stamped already, and may be a loop
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        yield from (_stamp(Path(parent, name)) for name in sorted(names) if name.endswith(".yaml"))


def _labels(runs: Iterable[Run]) -> tuple[list[dict[str, Any]], list[int]]:
    """Return the distinct labels of some runs, and the number of each run's among them."""
    distinct: list[dict[str, Any]] = []
    numbers: dict[str, int] = {}
    of_points = []
    for run in runs:
        fields = vars(label_of(run))
        number = numbers.setdefault(repr(fields), len(numbers))
        if number == len(distinct):
            distinct.append(fields)
        of_points.append(number)
    return distinct, of_points


def _variables(names: Iterable[str]) -> dict[str, str]:
    return {name: short_hash(os.environ.get(name), length=32) for name in names}


def reads_other_files(plan: Plan) -> bool:
    files = plan.planner.files
    return bool(files.paths or files.matches)


def stamps_of_code(patterns: Iterable[str]) -> list[tuple[Any, ...]]:
    return [_stamp(path) for pattern in patterns for path in sorted(_PACKAGE.glob(pattern))]


class Index:
    """Create it before planning, so that what is saved is never older than its key."""

    def __init__(self, sweep: Sweep) -> None:
        self.store = store = IndexedStore(store_path(sweep.root), sweep.name)
        self.name = short_hash(sweep.path, sweep.overrides)
        self._points = Cache(store, f"{self.name}.points", Points)
        self._others = Cache(store, f"{self.name}.others", OtherParams)
        conf = [list(_conf_stamps(folder)) for folder in sweep.conf.folders]
        code = stamps_of_code(PLANNING_CODE)
        planned = {name: value for name, value in sweep.file.data.items() if name not in _NOT_PLANNED}
        written = sweep.file.text if sweep.is_from_wandb else repr(planned)
        self.points_key = short_hash(written, sweep.declared_roles, sweep.overrides, sweep.name, conf, code, length=32)

    def points(self) -> Points | None:
        points = self._points.load(self.points_key)
        return points if points and points.suit_the_environment() else None

    def keep_points(self, plan: Plan) -> Points | None:
        """Save a plan's points. Return None instead if they are few, or depend on results or on other files."""
        if len(plan.points) < MANY or plan.sweep.is_steered or plan.unpassed or reads_other_files(plan):
            return None
        points = self.as_points(plan, [point.run for point in plan.points], [point.params for point in plan.points])
        self._points.save(points)
        return points

    def as_points(self, plan: Plan, runs: list[Run], params: list[dict[str, Any]]) -> Points:
        variables, ids = _variables(plan.planner.files.variables), [run.id for run in runs]
        return Points(self.points_key, variables, plan.varied, plan.roles.saved(), ids, params, *_labels(runs))

    def others(self, points: Points, find: Callable[[], dict[str, dict[str, Any]]]) -> dict[str, dict[str, Any]]:
        key = short_hash(points.key, points.variables, self.store.key, length=32)
        known = self._others.load(key)
        if known is None:
            known = OtherParams(key, find())
            self._others.save(known)
        return known.params
