"""A finished run as one sweep sees it.

Sweeps that share a run may read its logs with different patterns. The run's ending holds the metrics that its own
sweep read. Any other way of reading is done when it is first needed, and kept beside the run.
"""

import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from sweep_tool.choose.rows import sources_of
from sweep_tool.planning.run import Run
from sweep_tool.run.attempt.invocation import placeholder_values
from sweep_tool.run.attempt.outcome import furthest_step, judge
from sweep_tool.run.attempt.supervisor import exit_seen
from sweep_tool.run.metrics.capture import Capture
from sweep_tool.store.files import Damaged, encode, read_record
from sweep_tool.store.metrics import last_values
from sweep_tool.store.records import FINISHED, Ending, State
from sweep_tool.store.runs import RunRecord
from sweep_tool.store.store import Store

_ENDING = "end.json"


class Readings:
    """`locations` is asked only if some logs must be read, since a large sweep would have to be planned for it."""

    def __init__(self, store: Store, sweep: str, metric: str | None, locations: Callable[[], dict[str, str]]) -> None:
        self.store = store
        self.sweep = sweep
        self.metric = metric
        self.locations = locations

    @cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory()

    def of_run(self, run: Run, record: RunRecord) -> RunRecord:
        if not (record.ending and record.ending.state in FINISHED):
            return record
        return self.as_seen(run.id, record, sources_of(run.trainer), lambda: run)

    def as_seen(self, run_id: str, record: RunRecord, sources: str, find_run: Callable[[], Run]) -> RunRecord:
        """Return a finished run's record with the metrics that these `sources` give.

        If the logs are gone, or a sweep has edited its own patterns so that they miss its metric, the record stays as
        it is. Its row then gets a caveat.
        """
        stored = record.ending
        if not stored or stored.sources in (None, sources):
            return record
        found = self._kept(run_id, sources, stored) or self._read_and_keep(find_run(), stored)
        if not found:
            return record
        folder, ending = found
        if stored.read_for == self.sweep and self._has_result(stored) and not self._has_result(ending):
            return record
        return replace(record, ending=replace(ending, receipts=stored.receipts, code=stored.code), reading=folder)

    def _has_result(self, ending: Ending) -> bool:
        return self.metric in ending.metrics if self.metric else bool(ending.metrics)

    def _folders(self, run_id: str, sources: str) -> list[Path]:
        """Return where a reading is kept: in the store, or for now only, if that cannot be written."""
        return [self.store.path / run_id / "readings" / sources, Path(self._scratch.name, run_id, sources)]

    def _kept(self, run_id: str, sources: str, stored: Ending) -> tuple[Path, Ending] | None:
        for folder in self._folders(run_id, sources):
            with suppress(Damaged):
                ending = read_record(Ending, folder / _ENDING)
                if ending and ending.ended == stored.ended:
                    return folder, ending
        return None

    def forget(self, run: Run) -> None:
        for folder in self._folders(run.id, sources_of(run.trainer)):
            shutil.rmtree(folder, ignore_errors=True)

    def read_logs(self, run: Run, stored: Ending) -> tuple[Path, Ending] | None:
        """Read a run's logs anew, into a temporary folder. Return that with the ending, or None if they are gone."""
        last = self.store.attempt(run.id, stored.attempt)
        reads_files = run.trainer.metrics.tensorboard or run.trainer.metrics.csv or run.trainer.metrics.history
        if not last.logs() or (reads_files and not last.work.exists()):
            return None
        _, folder = self._folders(run.id, sources_of(run.trainer))
        folder.mkdir(parents=True, exist_ok=True)
        last = replace(last, reading=folder)
        values = placeholder_values(run, self.sweep, self.locations(), last)
        for attempt in last.so_far():
            claim, ending = attempt.read_claim(), None
            with suppress(Damaged):
                ending = attempt.read_ending()
            until = (ending or stored).ended
            capture = Capture(run, attempt, values, claim.started if claim else 0, until)
            capture.finish()
        seen = exit_seen(run, capture, code=stored.exit_code or 0)
        if stored.state in FINISHED:  # its files may have been cleaned away since, so what they showed stands
            seen = replace(seen, finished=stored.state == State.DONE or not seen.code)
            if run.trainer.diverged and run.trainer.diverged.file:
                seen = replace(seen, diverged=stored.state == State.DIVERGED)
        found = last_values(last)
        note = judge(last, seen, found)
        ending = replace(
            stored,
            metrics=found.reports,
            inherited=found.inherited,
            breakdowns=found.breakdowns,
            furthest=furthest_step(found, last.previous_ending()),
            sources=sources_of(run.trainer),
            read_for=self.sweep,
        )
        # A finished run is never made unfinished, and one that was cut short is never made done.
        may_change = note.state in FINISHED or stored.state not in FINISHED
        if may_change and not stored.was_stopped_as_diverged:
            ending.state, ending.reason = note.state, note.reason or None
        (folder / _ENDING).write_text(encode(ending))
        return folder, ending

    def _read_and_keep(self, run: Run, stored: Ending) -> tuple[Path, Ending] | None:
        # Each sweep judges its own metric afresh, so a reading must not depend on which sweep asked first.
        found = self.read_logs(run.model_copy(update={"metric": None}), stored)
        if found and self.store.may_write:
            kept, scratch = self._folders(run.id, sources_of(run.trainer))
            draft = kept.with_name(f".{kept.name}.{os.urandom(6).hex()}")
            try:
                draft.mkdir(parents=True)
                for file in scratch.iterdir():
                    shutil.copyfile(file, draft / file.name)
                shutil.rmtree(kept, ignore_errors=True)  # it is damaged, or of an earlier life of this run
                draft.rename(kept)
            except OSError:  # a store that is someone else's, or full
                shutil.rmtree(draft, ignore_errors=True)
        return found
