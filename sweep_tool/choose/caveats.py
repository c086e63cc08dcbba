"""Whether a row counts. Fits, `best`, every strategy, the forecasts and `from` all ask here.

A run's id cannot cover everything that decides its result. So each attempt leaves a receipt of what it really got
(see `store/receipts.py`), and here each row is compared with its run's receipts. Any difference is a caveat.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from functools import cache, cached_property
from typing import Any, NamedTuple

from sweep_tool.choose.rows import Row, one_per_run
from sweep_tool.choose.versions import Versions, shown
from sweep_tool.errors import first_few
from sweep_tool.planning.parent import RUN_ID
from sweep_tool.planning.run import Unpassed
from sweep_tool.store.files import short_hash
from sweep_tool.store.ledger import Evidence
from sweep_tool.store.metrics import SOURCES
from sweep_tool.store.receipts import IMAGE, Receipt
from sweep_tool.store.records import FINISHED, State

_REDO = "train again with `sweep launch --retrain`"
_CLOCK_SLACK = 60.0  # seconds by which two nodes may disagree
_SHOWN = 5  # ids in a note
_SLACK = 0.01  # of the steps: a trainer that counts from 0, or reports every few steps, ends a little short
_TRAILING_CALLS = 10  # calls of wandb.log that may follow the one with the result


class Kind(Enum):
    """A row with any but the last is held: it is shown, and nothing uses it. A fit gives the value as its reason."""

    EARLY = "its result is from an early step"
    MISLABELLED = "it is not what its row claims"
    SPOILT = "it did not get what it should have"  # so training it again would mend it
    OTHER_VERSION = "it is of another version"
    MOVED_ON = "the project has changed since"


class Caveat(NamedTuple):
    kind: Kind
    clause: str  # for the row's column
    remedy: str
    detail: str = ""  # anything else whose change should bring it back after it was accepted

    @property
    def holds(self) -> bool:
        return self.kind is not Kind.MOVED_ON


class Examiner:
    """Compares a sweep's rows with the evidence."""

    def __init__(
        self,
        evidence: Evidence,
        metric: str | None,
        rows: Sequence[Row],
        *,
        answered_from: Sequence[Row] = (),
        unpassed: Sequence[Unpassed] = (),
    ) -> None:
        """`rows` are all of them. Those that one answer is `answered_from` must also be of one version."""
        self.evidence, self.metric, self.rows, self.unpassed = evidence, metric, rows, unpassed
        self.versions = Versions(evidence, answered_from)
        self._accepted = {each for acceptance in evidence.accepted for each in acceptance.fingerprints}
        self._of_receipt = cache(self._examine_receipt)

    def counts(self, row: Row) -> bool:
        return not any(caveat.holds for caveat in self.caveats(row))

    def caveats(self, row: Row, of_parent: Iterable[Caveat] = ()) -> list[Caveat]:
        """Return a row's caveats, without those that the user has accepted."""
        if row.status.state not in FINISHED:
            return []
        inherited = (caveat._replace(clause=f"in its parent, {caveat.clause}") for caveat in of_parent)
        found = dict.fromkeys([*inherited, *self._examine(row), *self._of_its_version(row)])
        return [caveat for caveat in found if not self._accepted or fingerprint(row, caveat) not in self._accepted]

    def _examine(self, row: Row) -> Iterator[Caveat]:
        ending, label = row.status.record.ending, row.label
        assert ending
        for name in ending.receipts:
            yield from self._of_receipt(name)
            if label and label.values and (receipt := self.evidence.receipts.get(name)):
                yield from _other_values(label.values, receipt.values)
        if label and ending.sources not in (None, label.sources):
            remedy = "mend trainer.metrics so that it reads the logs"
            yield Caveat(Kind.MISLABELLED, "its metrics were read with other patterns", remedy)
        if row.status.state == State.DONE and (clause := staleness(row, self.metric)):
            remedy = "make the trainer report at its last step, or set trainer.metrics.last_step"
            yield Caveat(Kind.EARLY, clause, remedy)
        if sources := ending.metrics.get(f"{self.metric}{SOURCES}"):
            remedy = f"name one as the metric, as in {sources[0].split(', ')[0]}/{self.metric}"
            yield Caveat(Kind.MISLABELLED, f"each of {sources[0]} reports its own {self.metric}", remedy)
        if self._has_a_new_parent(row):
            yield Caveat(Kind.SPOILT, "its parent has been trained again since", _REDO)
        for name, fault, is_null in self.unpassed if label else ():
            if is_null != any(key == name or key.startswith(f"{name}.") for key in row.params):
                yield Caveat(Kind.MISLABELLED, f"its trainer did not receive {name}{'=null' * is_null}", fault)

    def _of_its_version(self, row: Row) -> Iterator[Caveat]:
        if parts := self.versions.unlike_the_standard(row):
            names = first_few(list(dict.fromkeys(map(shown, parts))), limit=3)
            is_mixed = "+" in self.versions.name(row)
            newer = "its later attempts" if is_mixed else "newer runs"
            if self.versions.is_newer_than_the_standard(row):
                newer = "the sweep's own rows"
            yield Caveat(Kind.OTHER_VERSION, f"{newer} were trained with another version of {names}", _REDO)
        for receipt in _receipts(self.evidence, row):
            edits = [
                (file, file, then, self.evidence.settings.get((file, then))) for file, then in receipt.settings.items()
            ]
            edits += [
                (IMAGE, f"the image {name}", then, self.evidence.images.get(name))
                for name, then in receipt.images.items()
            ]
            for part, name, then, now in edits:
                is_news = then and now and now != then and part not in (*parts, *receipt.changed)
                if is_news and now and not self.versions.is_alike(row, part, then, now):
                    yield Caveat(Kind.MOVED_ON, f"{name} has changed since it trained", f"undo that, or {_REDO}", now)

    def _has_a_new_parent(self, row: Row) -> bool:
        own, now = row.status.record.ending, self.evidence.parents_ended
        receipts = _receipts(self.evidence, row)
        if any(each.programs for each in receipts):
            return any(
                now.get(id, then["ended"]) != then["ended"] for each in receipts for id, then in each.parents.items()
            )
        return own is not None and now.get(row.params.get(RUN_ID, ""), 0.0) > own.ended + _CLOCK_SLACK

    def _examine_receipt(self, name: str) -> list[Caveat]:
        receipt = self.evidence.receipts.get(name)
        if receipt is None:
            return [Caveat(Kind.SPOILT, "the record of what it received is damaged", _REDO)]
        found = [Caveat(Kind.SPOILT, f"{file} changed while it trained", _REDO) for file in receipt.changed]
        if name in self.evidence.foreign:
            remedy = "give each project its own store, or its own trainer.version"
            found.append(
                Caveat(Kind.MISLABELLED, f"it was trained by other code, in the project {receipt.root}", remedy)
            )
        for output in receipt.outputs:
            if output in self._shared_outputs:
                remedy = "give the trainer ${run.dir} to write in, so that no run continues another's checkpoint"
                found.append(Caveat(Kind.SPOILT, f"other runs saved to {output} too", remedy))
        return found

    @cached_property
    def _shared_outputs(self) -> set[str]:
        """The outputs that several runs have named, and that at least one of them has saved to."""
        if not any(receipt.written for receipt in self.evidence.receipts.values()):
            return set()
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
            remedy = f"undo the edit of trainer.defaults or conf/, or {_REDO}"
            yield Caveat(Kind.SPOILT, f"it was trained with {key}={received[key]}, not {value}", remedy)


def fingerprint(row: Row, caveat: Caveat) -> str:
    """Name a caveat of one result, so that accepting it says nothing of a later edit or of a run that is redone."""
    ending = row.status.record.ending
    return short_hash(row.id, ending.ended if ending else None, caveat.clause, caveat.detail, length=16)


def notes_on(caveats: Iterable[tuple[str, Caveat]]) -> list[str]:
    """Write a note for each kind of caveat, naming its runs and its remedy. Each caveat comes with its run's id."""
    by_remedy: dict[tuple[str, bool], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for run_id, caveat in caveats:
        by_remedy[caveat.remedy, caveat.holds][run_id].append(caveat.clause)
    notes = []
    for (remedy, holds), clauses in by_remedy.items():
        ids = [run_id[:8] for run_id in clauses]
        names = ", ".join(ids[:_SHOWN])
        if len(ids) > _SHOWN:
            names += f" and {len(ids) - _SHOWN:,} more"
        first, *others = dict.fromkeys(clause for found in clauses.values() for clause in found)
        example = f"{first} (and the like; see the column caveat)" if others else first
        start = f"nothing uses the results of {names}" if holds else f"caveat on {names}"
        notes.append(f"{start}: {example}; {remedy}. If the results stand, `sweep accept` clears this")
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
