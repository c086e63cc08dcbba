"""Which attempts, and which code, a run's result comes from."""

from contextlib import suppress
from dataclasses import replace

from sweep_tool.choose.rows import sources_of
from sweep_tool.planning.run import Run
from sweep_tool.run.attempt.invocation import placeholder_values
from sweep_tool.run.attempt.named_paths import NamedPaths
from sweep_tool.run.attempt.outcome import Conclusion
from sweep_tool.run.attempt.programs import Programs
from sweep_tool.run.attempt.receipts import with_opened_settings, with_programs
from sweep_tool.run.attempt.settings_files import Opened
from sweep_tool.store.files import Damaged
from sweep_tool.store.launches import Launch
from sweep_tool.store.receipts import Receipt
from sweep_tool.store.records import Ending
from sweep_tool.store.runs import Attempt
from sweep_tool.store.store import Store


class Provenance:
    def __init__(self, store: Store) -> None:
        self.store = store

    def signed(self, conclusion: Conclusion, run: Run, attempt: Attempt, receipt: Receipt | None = None) -> Ending:
        """Complete an attempt's ending with its receipt, and those of the training that it went on from.

        `receipt` is from the attempt's end. If its worker was lost, the one from its start is used.
        """
        own = self.store.receipts.remember(receipt) if receipt else self._of_lost(attempt)
        receipt = self.store.receipts.read(own) if own else None
        claim, before = attempt.read_claim(), attempt.previous_ending()
        trunk = self.store.read(run.parent).ending if run.parent else None
        receipts: list[str] = []
        code: list[str] = []
        if run.parent and trunk:
            receipts += trunk.receipts
            code += trunk.code
        if before:
            found_nothing = receipt and not receipt.found_saved_state
            has_started_afresh = found_nothing and not (conclusion.keeps_earlier_reports or conclusion.has_left_nothing)
            if not has_started_afresh:
                receipts += before.receipts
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

    def _of_lost(self, attempt: Attempt) -> str | None:
        """Return the name of the receipt from an attempt's start, with the files that it went on to open."""
        name, launched = attempt.receipt(), self._as_launched(attempt)
        if not (name and launched and (receipt := self.store.receipts.read(name))):
            return name
        paths_named, manifest = self._paths_named(attempt, *launched), launched[0].manifest
        opened = Opened(attempt, paths_named)
        if receipt.launch:
            receipt = with_programs(receipt, Programs(paths_named, manifest).used(opened), self.store)
        return self.store.receipts.remember(with_opened_settings(receipt, opened, manifest.file))

    def _paths_named(self, attempt: Attempt, launch: Launch, run: Run) -> NamedPaths:
        manifest = launch.manifest
        values = placeholder_values(run, manifest.sweep, manifest.locations, attempt)
        return NamedPaths(run, values, self.store.frozen(manifest.snapshot))

    def _as_launched(self, attempt: Attempt) -> tuple[Launch, Run] | None:
        claim = attempt.read_claim()
        if not (claim and claim.launch):
            return None
        launch = Launch(self.store.sweep_folder(claim.sweep) / claim.launch)
        want = launch.wanted().get(attempt.run.name)
        with suppress(Damaged, ValueError):
            if want and launch.is_readable():
                return launch, Run.model_validate(launch.entry(want).run)
        return None
