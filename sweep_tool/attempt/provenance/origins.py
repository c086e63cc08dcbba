"""Which attempts, and which code, a run's result comes from."""

from contextlib import suppress
from dataclasses import replace
from functools import cache

from sweep_tool.attempt.invocation import placeholder_values
from sweep_tool.attempt.named_paths import NamedPaths
from sweep_tool.attempt.outcome import Conclusion
from sweep_tool.attempt.provenance.opened_files import Opened
from sweep_tool.attempt.provenance.receipt_recorder import with_opened_settings
from sweep_tool.attempt.provenance.settings_files import digest_settings, settings_named
from sweep_tool.attempt.provenance.shared_outputs import outputs_in_snapshot
from sweep_tool.capture.sources import sources_of
from sweep_tool.planning.run import Run
from sweep_tool.planning.unhashed import values_received
from sweep_tool.store.files import Damaged
from sweep_tool.store.launches import Launch
from sweep_tool.store.metrics import find_breakdowns
from sweep_tool.store.receipts import Receipt
from sweep_tool.store.records import Ending, State
from sweep_tool.store.runs import Attempt
from sweep_tool.store.store import Store


class Provenance:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._launch = cache(lambda sweep, id: Launch(store.sweep_folder(sweep) / id))
        self._digest = cache(digest_settings)

    def signed(self, conclusion: Conclusion, run: Run, attempt: Attempt, receipt: Receipt | None = None) -> Ending:
        """Complete an attempt's ending with its receipt, and those of the training that it went on from.

        `receipt` is from the attempt's end. If its worker was lost, the one from its start is used.
        """
        own = self.store.receipts.remember(receipt) if receipt else self._of_lost(attempt)
        receipt = self.store.receipts.read(own) if own else None
        claim, before = attempt.read_claim(), attempt.previous_ending()
        trunk = self.store.read(run.parent).ending if run.parent else None
        receipts, code = [], []
        if run.parent and trunk:
            receipts += self.completed(run.parent, trunk).receipts or []
            code += trunk.code
        if before:
            found_nothing = receipt and not receipt.found_saved_state
            has_started_afresh = found_nothing and not (conclusion.keeps_earlier_reports or conclusion.has_left_nothing)
            if not has_started_afresh:
                receipts += self.completed(run.id, before).receipts or []
            code += before.code
        if own and not conclusion.has_left_nothing:
            receipts.append(own)
        if receipt:
            code.append(receipt.code)
        elif claim:
            code.append(claim.code)
        for name in receipts:
            self.store.receipts.save(name)
        return replace(
            conclusion.ending,
            code=list(dict.fromkeys(filter(None, code))),
            receipts=list(dict.fromkeys(receipts)),
            sources=sources_of(run.trainer),
            read_for=run.sweep or (claim.sweep if claim else None),
        )

    def completed(self, run_id: str, ending: Ending) -> Ending:
        """Return an ending with its receipts. For one from release 0.1, work out what its records allow."""
        if ending.receipts is not None:
            return ending
        last = self.store.attempt(run_id, ending.attempt)
        # Nothing says whether a failed attempt left anything behind, and most such are failed starts.
        attempts = [attempt for attempt in last.so_far() if attempt == last or _was_cut_short(attempt)]
        receipts = list(dict.fromkeys(filter(None, map(self._receipt_of, attempts))))
        completed = replace(ending, receipts=receipts, breakdowns=find_breakdowns(last, ending.metrics))
        if launched := self._as_launched(last):
            launch, run = launched
            completed.sources, completed.read_for = sources_of(run.trainer), launch.manifest.sweep
            if run.parent and (trunk := self.store.read(run.parent).ending):
                trunk = self.completed(run.parent, trunk)
                completed.receipts = list(dict.fromkeys([*(trunk.receipts or []), *receipts]))
                completed.code = list(dict.fromkeys([*trunk.code, *ending.code]))
        return completed

    def _of_lost(self, attempt: Attempt) -> str | None:
        """Return the name of the receipt from an attempt's start, with the settings files that it went on to open."""
        name, launched = self._receipt_of(attempt), self._as_launched(attempt)
        if not (name and launched and (receipt := self.store.receipts.read(name))):
            return name
        opened = Opened(attempt, self._paths_named(attempt, *launched))
        return self.store.receipts.remember(with_opened_settings(receipt, opened, launched[0].manifest.file))

    def _paths_named(self, attempt: Attempt, launch: Launch, run: Run) -> NamedPaths:
        manifest = launch.manifest
        values = placeholder_values(run, manifest.sweep, manifest.locations, attempt)
        return NamedPaths(run, values, self.store.frozen(manifest.snapshot))

    def _receipt_of(self, attempt: Attempt) -> str | None:
        """Return the name of the receipt from an attempt's start, or of one rebuilt from its launch and snapshot."""
        if name := attempt.receipt():
            return name
        launched = self._as_launched(attempt)
        if not launched:
            return None
        launch, run = launched
        manifest = launch.manifest
        paths_named = self._paths_named(attempt, launch, run)
        snapshot = paths_named.snapshot
        # Only the snapshot's copies are as they were then.
        copies = {
            name: path for name, path in settings_named(paths_named, manifest.file).items() if snapshot.holds_copy(path)
        }
        receipt = Receipt(
            root=manifest.locations["root"],
            project_marks=manifest.project_marks,
            project_code=manifest.code,
            code=manifest.code,
            values=values_received(run.trainer),
            settings={name: digest for name, path in copies.items() if (digest := self._digest(path))},
            outputs=(outputs := outputs_in_snapshot(paths_named)),
            written=outputs,
            found_saved_state=True,
        )
        return self.store.receipts.remember(receipt)

    def _as_launched(self, attempt: Attempt) -> tuple[Launch, Run] | None:
        claim = attempt.read_claim()
        if not (claim and claim.launch):
            return None
        launch = self._launch(claim.sweep, claim.launch)
        want = launch.wanted().get(attempt.run.name)
        with suppress(Damaged, ValueError):
            if want and launch.is_readable():
                return launch, Run.model_validate(launch.entry(want).run)
        return None


def _was_cut_short(attempt: Attempt) -> bool:
    with suppress(Damaged):
        ending = attempt.read_ending()
        return bool(ending and (ending.state != State.FAILED or ending.furthest is not None))
    return True
