"""Finished runs of another version than the project's: finding them, accepting them, and setting them aside."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from sweep_tool.choose.caveats import Kind, fingerprint
from sweep_tool.choose.rows import Row
from sweep_tool.choose.versions import Versions, shown
from sweep_tool.errors import SweepError, first_few
from sweep_tool.run.attempt.container import image_of
from sweep_tool.run.evidence import receipt_today
from sweep_tool.status.opening import Query
from sweep_tool.status.view import View
from sweep_tool.store import upgrade
from sweep_tool.store.receipts import Acceptance
from sweep_tool.store.records import FINISHED


@dataclass(frozen=True)
class Outdated:
    """The finished runs that a launch would reuse, although the project would not train them so today."""

    changes: dict[str, list[str]]  # the parts that differ, by run

    @property
    def what_changed(self) -> str:
        parts = sorted({shown(part) for parts in self.changes.values() for part in parts})
        runs = "1 finished run was" if len(self.changes) == 1 else f"{len(self.changes):,} finished runs were"
        return f"{first_few(parts, limit=10)} changed since {runs} trained"

    def message(self, query: Query) -> str:
        sweep = shlex.join([str(query.file), *query.overrides, *(("--where", query.where) if query.where else ())])
        return (
            f"{self.what_changed}; if that cannot change the results, run `sweep accept {sweep}`, and otherwise "
            f"`sweep launch {sweep} --retrain`"
        )


def _versions_in(view: View) -> Iterator[tuple[str | None, Versions]]:
    """Yield those of the sweep, and of each ancestor by its name, beside what its project holds today."""
    planner = view.plan.planner
    image = image_of(planner.executor.container, planner.locations) if planner.executor.container else None
    for name in (None, *(each.name for each in view.sweep.ancestors)):
        if any(row.status.state in FINISHED for row in view.rows_of(name)):
            evidence = view.examiner(name).evidence
            today = receipt_today(view.reader.of(name).owner, evidence, planner.locations, image)
            yield name, Versions(evidence, view.rows_of(name), today)


def _changes(versions: Versions) -> dict[str, list[str]]:
    found = {row.id: versions.unlike_the_present(row) or versions.unlike_the_standard(row) for row in versions.rows}
    return {id: parts for id, parts in found.items() if parts}


def find_outdated(view: View) -> Outdated | None:
    changes = {id: parts for _, versions in _versions_in(view) for id, parts in _changes(versions).items()}
    return Outdated(changes) if changes else None


def accept_versions(view: View) -> list[tuple[Row, str]]:
    """Record that the view's runs are comparable with each other and with today's. Return each that needed that."""
    accepted = []
    for name, versions in list(_versions_in(view)):
        changes = _changes(versions)
        if not changes:
            continue
        differing = {
            part for row in versions.rows for part in (*changes.get(row.id, ()), *versions.unlike_the_standard(row))
        }
        alike: dict[str, set[str]] = defaultdict(set)
        for parts in (versions.present, *(parts for row in versions.rows for parts in versions.parts(row))):
            for part in differing & parts.keys():
                alike[part].add(parts[part])
        runs = [row.id for row in versions.rows] if view.unselected else None
        acceptance = Acceptance([], {part: sorted(digests) for part, digests in alike.items()}, runs)
        view.store.accepted(name or view.name).add(acceptance)
        accepted += [(row, _changed_since(changes[row.id])) for row in versions.rows if row.id in changes]
    return accepted


def _changed_since(parts: list[str]) -> str:
    return f"{first_few(list(map(shown, parts)), limit=3)} has changed since it trained"


def accept(view: View) -> list[tuple[Row, str]]:
    """Accept the versions and the caveats of a view's rows, and return them. Any later change is asked about again."""
    accepted = []
    for name in (None, *(each.name for each in view.sweep.ancestors)):
        caveats = [(row, caveat) for row in view.rows_of(name) for caveat in view.caveats(row)]
        flaws = [(row, caveat) for row, caveat in caveats if caveat.kind not in (Kind.OTHER_VERSION, Kind.MOVED_ON)]
        if flaws:
            view.store.accepted(name or view.name).add(Acceptance([fingerprint(*each) for each in flaws]))
        accepted += [(row, caveat.clause) for row, caveat in flaws]
    return accepted + accept_versions(view)


def to_retrain(view: View) -> set[str]:
    """Return the finished runs that are outdated or spoilt, and those that started from such a run."""
    outdated = find_outdated(view)
    found = set(outdated.changes if outdated else ())
    for row in view.chain:
        if row.status.state in FINISHED:
            is_spoilt = any(caveat.kind is Kind.SPOILT for caveat in view.caveats(row))
            if is_spoilt or any(id in found or id in view.store.as_if_new for id in row.run.needs):
                found.add(row.id)
    evidence = view.examiner().evidence
    for ending in (row.status.record.ending for row in view.rows if row.id in found):
        if ending and (foreign := evidence.foreign & set(ending.receipts)):
            raise SweepError(
                f"some of these runs belong to the project {evidence.receipts[min(foreign)].root}; to train your own, "
                "give this project its own store, or its own trainer.version"
            )
    return found


def set_aside(view: View, ids: Collection[str]) -> None:
    """Make finished runs new again. Their results stay in the store, under other ids."""
    store = view.store
    launches = [launch for launch in store.all_launches() if launch.is_readable()]
    for launch in launches:
        for id in launch.wanted().keys() & store.active_ids():
            needed = set(upgrade.needs(launch.entry(launch.wanted()[id]).run)) & set(ids)
            if needed and store.read(id).claim:
                raise SweepError(f"{id[:8]} is running from the checkpoint of {min(needed)[:8]}; cancel it, or wait")
    for id in ids:
        for launch in launches:
            if id in launch.wanted() and launch.is_open():  # or it would train the run again, with its own code
                launch.drop(id)
        for reader in view.reader.chain:
            store.choices(reader.owner.name).forget_prediction(id)
        store.set_aside(id)
    store.forget()
