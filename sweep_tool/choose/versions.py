"""Which runs are of one version. A version is the code that a run loaded, its settings files, its image and its data.

Runs need not use the same files, so two versions differ only if some part that both have differs.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import takewhile
from typing import NamedTuple

from sweep_tool.choose.rows import Row, one_per_run
from sweep_tool.store import upgrade
from sweep_tool.store.ledger import Evidence
from sweep_tool.store.receipts import BUILT_IN, IMAGE, Receipt
from sweep_tool.store.records import FINISHED
from sweep_tool.version import BUILT_IN_TRAINERS

Parts = dict[str, str]  # the digest of each, by its name
Alike = dict[str, frozenset[str]]  # for each part, all the digests that count as its own

_REPORTED = "data_version"  # a metric by which a trainer names the data that it found
_NOTE = "\n"  # what follows this in a part's name is not shown


class _Training(NamedTuple):
    """Attempts that received the same. Most runs of a launch share one."""

    receipt: str  # its name; or for a run of release 0.1, its code
    reported: tuple[tuple[str, str], ...]
    acceptances: tuple[int, ...]  # those that hold for its runs
    is_built_in: bool


@dataclass
class _Version:
    parts: Alike
    name: str = ""


def shown(part: str) -> str:
    return part.partition(_NOTE)[0]


def _differing(one: Alike, other: Alike) -> list[str]:
    return sorted(name for name in one.keys() & other.keys() if one[name].isdisjoint(other[name]))


class Versions:
    """Sorts some rows' finished runs by version."""

    def __init__(self, evidence: Evidence, rows: Iterable[Row], today: Receipt | None = None) -> None:
        """`today` is what the project would give those runs now."""
        self.evidence, self.today = evidence, today
        self.rows = [row for row in one_per_run(rows) if row.status.state in FINISHED]
        self._is_built_in = any(row.label.is_built_in for row in self.rows[:1] if row.label)
        self._everyones = tuple(place for place, each in enumerate(evidence.accepted) if each.runs is None)
        self._narrowed = {place: set(each.runs) for place, each in enumerate(evidence.accepted) if each.runs}
        self._alike = cache(self._with_equivalents)

    def _trainings(self, row: Row) -> list[_Training]:
        ending, label = row.status.record.ending, row.label
        if ending is None:
            return []
        value, _ = ending.metrics.get(_REPORTED, (None, None))
        reported = ((f"the data{_NOTE}{label.data}", str(value)),) if label and value is not None else ()
        own = tuple(place for place, runs in self._narrowed.items() if row.id in runs)
        is_built_in = label.is_built_in if label else self._is_built_in
        # A damaged receipt tells nothing of the version. Its row has a caveat of its own.
        readable = [name for name in ending.receipts or () if self.evidence.receipts.get(name)]
        names = readable if ending.receipts else ending.code
        return [_Training(name, reported, self._everyones + own, is_built_in) for name in names]

    def _receipt(self, training: _Training) -> Receipt:
        return self.evidence.receipts.get(training.receipt) or Receipt(root="", code=training.receipt)

    @cached_property
    def _touched(self) -> set[str]:
        return {name for receipt in self.evidence.receipts.values() for name in receipt.touched}

    def _parts_of(self, receipt: Receipt, *, is_built_in: bool = False) -> Parts:
        data = {name: each for name, each in receipt.data.items() if name not in self._touched}
        images = {IMAGE: " ".join(digest or name for name, digest in receipt.images.items())} if receipt.images else {}
        return upgrade.code_of(receipt, is_built_in=is_built_in) | receipt.settings | data | images

    def parts(self, row: Row) -> list[Parts]:
        """Return what a run was trained with. There are several if its attempts or its trunk differ."""
        return [self._recorded(training) for training in self._trainings(row)]

    def _recorded(self, training: _Training) -> Parts:
        return self._parts_of(self._receipt(training), is_built_in=training.is_built_in) | dict(training.reported)

    @cached_property
    def present(self) -> Parts:
        return self._parts_of(self.today) | {BUILT_IN: BUILT_IN_TRAINERS} if self.today else {}

    @cached_property
    def _same_anyway(self) -> dict[str, list[set[str]]]:
        """For each part, the sets of digests that differ only in comments, or in how a release wrote them."""
        by_meaning: dict[tuple[str, str], set[str]] = defaultdict(set)
        receipts = [*self.evidence.receipts.values(), *filter(None, [self.today])]
        for receipt in receipts:
            for name, meaning in receipt.meanings.items():
                by_meaning[name, meaning].add(receipt.programs[name])
        for (name, _), digest in self.evidence.settings.items():
            by_meaning[name, "now"].update(filter(None, [digest]))
        if self.evidence.receipts:  # which say what really differs, apart from those of release 0.2
            by_meaning[upgrade.ALL_CODE, ""] = {each.project_code for each in receipts if each.launch or each.programs}
        found = defaultdict(list)
        for (name, _), digests in by_meaning.items():
            found[name].append(digests)
        return found

    def equivalents(self, part: str, digest: str, acceptances: Iterable[int]) -> frozenset[str]:
        accepted = (set(self.evidence.accepted[place].alike.get(part, ())) for place in acceptances)
        groups, found = [*self._same_anyway.get(part, ()), *accepted], {digest}
        while joining := [each for each in groups if not each.isdisjoint(found) and not each <= found]:
            found.update(*joining)
        return frozenset(found)

    def _with_equivalents(self, training: _Training) -> Alike:
        parts = self._recorded(training).items()
        return {name: self.equivalents(name, digest, training.acceptances) for name, digest in parts}

    def is_alike(self, row: Row, part: str, one: str, other: str) -> bool:
        return any(other in self.equivalents(part, one, each.acceptances) for each in self._trainings(row)[:1])

    @cached_property
    def _sorted(self) -> dict[_Training, _Version]:
        """The version of each training, the newest first."""
        ended = {
            training: ending.ended
            for row in self.rows
            if (ending := row.status.record.ending)
            for training in self._trainings(row)
        }
        found: dict[_Training, _Version] = {}
        versions: list[_Version] = []
        for training in sorted(ended, key=lambda each: (self._receipt(each).launch, ended[each]), reverse=True):
            own = self._alike(training)
            version = next((each for each in versions if not _differing(own, each.parts)), None)
            if version is None:
                versions.append(version := _Version({}))
            version.parts |= {name: digests & version.parts.get(name, digests) for name, digests in own.items()}
            version.name = self._receipt(training).code  # so it keeps the name of its oldest run
            found[training] = version
        names: list[str] = []
        for version in reversed(versions):
            names.append(version.name)
            version.name += f"-{count}" if (count := names.count(version.name)) > 1 else ""
        return found

    def name(self, row: Row) -> str:
        """Name a row's version. A run that has several joins them with `+`."""
        trainings = self._trainings(row)
        names = (self._sorted[each].name if each in self._sorted else self._receipt(each).code for each in trainings)
        return "+".join(dict.fromkeys(names))

    @cached_property
    def _standard(self) -> _Version | None:
        """The version that the others are compared with. It is chosen by these preferences, the strongest first:

        1. The sweep's own rows, over the runs that `--all` adds.
        2. Runs that match the project as it is today.
        3. Runs that were trained here, over unpacked ones.
        4. The newest.
        """
        own = {training for row in self.rows if row.is_current for training in self._trainings(row)}

        def rank(training: _Training) -> tuple[bool, ...]:
            is_outdated = bool(_differing(self._alike(training), self._present_as_sets))
            may_be_outdated = training.receipt not in self.evidence.up_to_date  # which is known without `today`
            return training not in own, is_outdated, may_be_outdated, self._receipt(training).is_unpacked

        return self._sorted[min(self._sorted, key=rank)] if self._sorted else None

    def is_newer_than_the_standard(self, row: Row) -> bool:
        """Say whether a run of another version than the standard was trained after all those of the standard."""
        newer = takewhile(lambda training: self._sorted[training] is not self._standard, self._sorted)
        return not set(newer).isdisjoint(self._trainings(row))

    def unlike_the_standard(self, row: Row) -> list[str]:
        """Return the parts in which a row differs from the standard version."""
        standard = self._standard
        others = (each for each in self._trainings(row) if self._sorted.get(each, standard) is not standard)
        return self._parts_unlike(others, standard.parts) if standard else []

    def unlike_the_present(self, row: Row) -> list[str]:
        return self._parts_unlike(self._trainings(row), self._present_as_sets)

    @cached_property
    def _present_as_sets(self) -> Alike:
        return {name: frozenset([digest]) for name, digest in self.present.items()}

    def _parts_unlike(self, trainings: Iterable[_Training], parts: Alike) -> list[str]:
        return list(dict.fromkeys(name for each in trainings for name in _differing(self._alike(each), parts)))
