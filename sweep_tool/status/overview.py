"""A project's sweeps, and one run's story, from the store alone."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweep_tool.status.logs import launches_of
from sweep_tool.status.survey import Survey
from sweep_tool.store.files import Damaged, tail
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
    """The most recently launched first, then the files of sweeps/ that never were."""
    store = Store(store_path(root))
    by_name: dict[str, list[Launch]] = {}
    for launch in reversed(store.all_launches()):
        with suppress(Damaged):
            by_name.setdefault(launch.manifest.sweep, []).append(launch)
    found = []
    for name, launches in by_name.items():
        statuses = Survey(store, name).statuses({id for launch in launches for id in launch.wanted()})
        stamp = launches[0].id
        when = f"{stamp[:4]}-{stamp[4:6]}-{stamp[6:8]} {stamp[9:11]}:{stamp[11:13]} UTC"
        found.append(Listed(name, launches[0].manifest.file, when, Counter(s.state.value for s in statuses.values())))
    files = (path.relative_to(root) for path in sorted(root.glob("sweeps/*.y*ml")))
    known = {each.file for each in found}
    return found + [Listed(path.stem, str(path), None, Counter()) for path in files if str(path) not in known]


def describe_run(store: Store, run_id: str) -> dict[str, Any]:
    launches = launches_of(store, run_id)
    sweeps = list(dict.fromkeys(launch.manifest.sweep for launch, _ in launches))
    statuses = [Survey(store, sweep).statuses([run_id])[run_id] for sweep in sweeps or [""]]
    status = max(statuses, key=lambda status: status.served)
    commits = {launch.id: launch.manifest.commit for launch, _ in launches}
    attempts, before, command = [], 0.0, None
    for attempt in store.attempt(run_id, status.record.attempts).so_far():
        claim, ending = attempt.read_claim(), None
        with suppress(Damaged):
            ending = attempt.read_ending()
        known = {name: getattr(claim, name, None) for name in ("host", "job", "started", "code")}
        outcome = ending or status
        attempts.append(
            {
                "attempt": attempt.number,
                "state": outcome.state.value,
                **known,
                "commit": claim and commits.get(claim.launch),
            }
            | {"seconds": ending and round(ending.seconds - before, 3), "reason": outcome.reason}
        )
        before = ending.seconds if ending else before
        command = tail(attempt.file("command.sh"), 1 << 22).partition("\nexec ")[2].strip() or command
    return {
        "id": run_id,
        "state": status.state.value,
        "reason": status.reason,
        "sweeps": sweeps,
        "params": launches[-1][1].params if launches else {},
        "metrics": {name: value for name, (value, _) in status.record.ending.metrics.items()}
        if status.record.ending
        else {},
        "attempts": attempts,
        "command": command,
        "folder": str(store.path / run_id),
    }
