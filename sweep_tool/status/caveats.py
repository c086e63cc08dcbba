"""Caveats: where a finished run is not quite what its row claims.

A run's id cannot cover everything that decides its result. So each attempt leaves a receipt of what it really got
(see `store/receipts.py`), and here each row is compared with its run's receipts. A caveat changes nothing about a run.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from sweep_tool.planning.parent import RUN_ID
from sweep_tool.run.attempt.container import digest_image
from sweep_tool.run.attempt.settings_files import digest_settings
from sweep_tool.status.rows import Row, one_per_run
from sweep_tool.store.files import short_hash
from sweep_tool.store.metrics import SOURCES
from sweep_tool.store.ownership import Owner
from sweep_tool.store.receipts import Receipt
from sweep_tool.store.records import FINISHED, State
from sweep_tool.store.sources import read_sources

# What finished runs received, and what the project holds now. `caveats.py` compares the two.


@dataclass(frozen=True, kw_only=True)
class Evidence:
    receipts: Mapping[str, Receipt] = field(default_factory=dict)  # by name. One that is damaged is left out.
    foreign: Set[str] = frozenset()  # the receipts of runs that another project trained, with other code
    # The digest that each settings file has now, by its path and its digest then. None if it cannot be read.
    settings: Mapping[tuple[str, str], str | None] = field(default_factory=dict)
    images: Mapping[str, str] = field(default_factory=dict)  # likewise; empty for an image that is no file
    parents_ended: Mapping[str, float] = field(default_factory=dict)  # by id
    accepted: Set[str] = frozenset()  # the fingerprints of the caveats that the user has looked at


def read_evidence(owner: Owner, rows: Iterable[Row]) -> Evidence:
    project, store = owner.project, owner.project.store
    names, parents = set(), set()
    for row in rows:
        if ending := row.status.record.ending:
            names.update(ending.receipts)
            parents.add(row.params.get(RUN_ID))
    receipts = {name: receipt for name in names if (receipt := store.receipts.read(name))}
    own_code = cache(lambda: read_sources(project.root, store.path).code)
    files = {pair for receipt in receipts.values() for pair in receipt.settings.items()}
    images = {image for receipt in receipts.values() for image, digest in receipt.images.items() if digest}
    return Evidence(
        receipts=receipts,
        foreign={
            name
            for name, each in receipts.items()
            if not project.is_same(each.root, each.project_marks) and each.project_code != own_code()
        },
        settings={(file, digest): _digest_now(project.root / file, digest) for file, digest in files},
        images={image: digest_image(image) for image in images},
        parents_ended={id: last.ended for id in parents if id and (last := store.read_or_explain(id).ending)},
        accepted=store.accepted(owner.name).read(),
    )


def _digest_now(file: Path, like: str) -> str | None:
    try:
        return digest_settings(file, like)
    except PermissionError:  # a teammate's own file
        return None


# The main part.

_REDO = "raise trainer.version to train again"
_CLOCK_SLACK = 60.0  # seconds by which two nodes may disagree
_SHOWN = 5  # ids in a note
_SLACK = 0.01  # of the steps: a trainer that counts from 0, or reports every few steps, ends a little short
_TRAILING_CALLS = 10  # calls of wandb.log that may follow the one with the result


class Caveat(NamedTuple):
    clause: str  # for the row's column
    remedy: str
    detail: str = ""  # anything else whose change should bring it back after it was accepted
    is_early: bool = False  # the result is from before the run's end, so no fit may use it


class Examiner:
    """Compares a sweep's rows with the evidence. `rows` are all of them, even where only some are shown."""

    def __init__(self, evidence: Evidence, metric: str | None, rows: list[Row]) -> None:
        self.evidence, self.metric, self.rows = evidence, metric, rows
        self._of_receipt = cache(self._examine_receipt)

    def caveats(self, row: Row, of_parent: Iterable[Caveat] = ()) -> list[Caveat]:
        """Return a row's caveats, without those that the user has accepted."""
        if row.status.state not in FINISHED:
            return []
        inherited = (caveat._replace(clause=f"in its parent, {caveat.clause}") for caveat in of_parent)
        found, accepted = dict.fromkeys([*inherited, *self._examine(row)]), self.evidence.accepted
        return [caveat for caveat in found if not accepted or fingerprint(row, caveat) not in accepted]

    def _examine(self, row: Row) -> Iterator[Caveat]:
        ending, label = row.status.record.ending, row.label
        assert ending
        for name in ending.receipts:
            yield from self._of_receipt(name)
            if label and label.values and (receipt := self.evidence.receipts.get(name)):
                yield from _other_values(label.values, receipt.values)
        if label and ending.sources not in (None, label.sources):
            yield Caveat("its metrics were read with other patterns", "mend trainer.metrics so that it reads the logs")
        if row.status.state == State.DONE and (clause := staleness(row, self.metric)):
            remedy = f"make the trainer report at its last step and {_REDO}, or set trainer.metrics.last_step"
            yield Caveat(clause, remedy, is_early=True)
        if sources := ending.metrics.get(f"{self.metric}{SOURCES}"):
            remedy = f"name one as the metric, as in {sources[0].split(', ')[0]}/{self.metric}"
            yield Caveat(f"each of {sources[0]} reports its own {self.metric}", remedy)
        if self._has_a_new_parent(row):
            yield Caveat("its parent has been trained again since", "delete its folder from the store to run it again")

    def _has_a_new_parent(self, row: Row) -> bool:
        own = row.status.record.ending
        now = self.evidence.parents_ended.get(row.params.get(RUN_ID, ""))
        if not (own and now):
            return False
        if as_read := parent_as_read(self.evidence, row):
            return any(each["ended"] != now for each in as_read)
        is_recorded = any(each.programs for each in _receipts(self.evidence, row))  # so it read no parent's folder
        return not is_recorded and now > own.ended + _CLOCK_SLACK

    def _examine_receipt(self, name: str) -> list[Caveat]:
        receipt = self.evidence.receipts.get(name)
        if receipt is None:
            return [Caveat("the record of what it received is damaged", _REDO)]
        found = []
        if name in self.evidence.foreign:
            remedy = "give each project its own store, or its own trainer.version"
            found.append(Caveat(f"it was trained by other code, in the project {receipt.root}", remedy))
        for file in receipt.changed:
            found.append(Caveat(f"{file} changed while it trained", _REDO))
        for file, digest in receipt.settings.items():
            now = self.evidence.settings.get((file, digest))
            if now not in (None, digest) and file not in receipt.changed:
                remedy = f"undo the edit, or list the file under trainer.inputs or {_REDO}"
                found.append(Caveat(f"{file} has changed since it trained", remedy, detail=now or ""))
        for image, digest in receipt.images.items():
            if digest and (present := self.evidence.images.get(image, "")) not in ("", digest):
                found.append(Caveat(f"the image {image} has changed since it trained", _REDO, detail=present))
            elif self._latest_images not in ({}, receipt.images) and not (
                digest and digest in self._latest_images.values()
            ):
                found.append(Caveat(f"it was trained in the image {image}, unlike the latest run", _REDO))
        for output in receipt.outputs:
            if output in self._shared_outputs:
                remedy = "give the trainer ${run.dir} to write in, so that no run continues another's checkpoint"
                found.append(Caveat(f"other runs saved to {output} too", remedy))
        return found

    @cached_property
    def _latest_images(self) -> dict[str, str]:
        ended = {ending.ended: row for row in self.rows if (ending := row.status.record.ending) and ending.receipts}
        receipts = _receipts(self.evidence, ended[max(ended)]) if ended else []
        return receipts[-1].images if receipts else {}

    @cached_property
    def _shared_outputs(self) -> set[str]:
        """The outputs that several runs have named, and that at least one of them has saved to."""
        users: Counter[str] = Counter()
        written: set[str] = set()
        for row in one_per_run(self.rows):
            receipts = _receipts(self.evidence, row)
            users.update({output for receipt in receipts for output in receipt.outputs})
            written.update(output for receipt in receipts for output in receipt.written)
        return {output for output in written if users[output] > 1}


def _receipts(evidence: Evidence, row: Row) -> list[Receipt]:
    ending = row.status.record.ending
    return list(filter(None, map(evidence.receipts.get, ending.receipts))) if ending else []


def parent_as_read(evidence: Evidence, row: Row) -> list[dict[str, Any]]:
    """Return a child's parent as each of its attempts found it."""
    id = row.params[RUN_ID]
    return [receipt.parents[id] for receipt in _receipts(evidence, row) if id in receipt.parents]


def _other_values(claimed: dict[str, Any], received: dict[str, Any]) -> Iterator[Caveat]:
    """Compare unhashed values. An arg with no recorded value was added since, at its default."""
    for key, value in claimed.items():
        if received.get(key) not in (None, value):
            remedy = f"put trainer.defaults back as it was, or {_REDO}"
            yield Caveat(f"it was trained with {key}={received[key]}, not {value}", remedy)


def fingerprint(row: Row, caveat: Caveat) -> str:
    """Name a caveat of one result, so that accepting it says nothing of a later edit or of a run that is redone."""
    ending = row.status.record.ending
    return short_hash(row.id, ending.ended if ending else None, caveat.clause, caveat.detail, length=16)


def notes_on(caveats: Iterable[tuple[str, Caveat]]) -> list[str]:
    """Write a note for each kind of caveat, naming its runs and its remedy. Each caveat comes with its run's id."""
    by_remedy: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for run_id, caveat in caveats:
        by_remedy[caveat.remedy][run_id].append(caveat.clause)
    notes = []
    for remedy, clauses in by_remedy.items():
        ids = [run_id[:8] for run_id in clauses]
        names = ", ".join(ids[:_SHOWN])
        if len(ids) > _SHOWN:
            names += f" and {len(ids) - _SHOWN:,} more"
        first, *others = dict.fromkeys(clause for found in clauses.values() for clause in found)
        example = f"{first} (and the like; see the column caveat)" if others else first
        notes.append(f"caveat on {names}: {example}; {remedy}. If the results stand, `sweep accept` clears this")
    return notes


def staleness(row: Row, metric: str | None) -> str | None:
    """Return a clause that says where the row's result is really from, or None if it is from the end."""
    ending = row.status.record.ending
    assert ending
    may_count_calls = bool(row.label and row.label.may_count_calls)
    planned = None if may_count_calls else row.steps
    steps = {name: step for name, (_, step) in ending.metrics.items() if step is not None}
    if f"{metric}.last" in steps:  # its result is its best value, which may well be an early one
        metric = f"{metric}.last"
    reached = max(steps.values(), default=None)
    last = planned or reached
    least_slack = _TRAILING_CALLS if may_count_calls else 1

    def is_short(step: float) -> bool:
        return last is not None and last - step > max(least_slack, _SLACK * last)

    expected = row.label.last_steps.get(metric or "") if row.label else None
    if metric in steps and is_short(steps[metric]) and steps[metric] != expected:
        return f"{metric} is from step {steps[metric]:,.0f} of {last:,.0f}"
    if reached is not None and is_short(reached):
        return f"its last report is from step {reached:,.0f} of {last:,.0f}"
    is_known_to_be_last = metric in steps and planned is not None
    if metric and not is_known_to_be_last and metric in ending.inherited:
        return f"{metric} is from an earlier attempt, which did not finish"
    return None
