"""`sweep sync`: a copy of the store's runs in W&B. The store stays the record."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweep_tool.choose.rows import Row, one_per_run
from sweep_tool.errors import SweepError
from sweep_tool.status.view import View
from sweep_tool.store.files import Damaged, encode, read_record, replace, short_hash, tail
from sweep_tool.store.metrics import curve, history
from sweep_tool.store.records import FINISHED, State

_DELETED = "previously created and deleted"  # the server's words
_MAX_REFUSALS = 3  # in a row, after which the fault is not in the runs


@dataclass
class Sent:
    """How much of a run W&B has."""

    rows: int = 0
    attempt: int = 0
    step: float | None = None
    stepless: int = 0
    state: str = ""
    deletions: int = 0  # of its copy on the server, or of the run itself. Each needs a new id there.
    finished: float | None = None  # when it did, so that a run which was trained again is known


class _Refused(Exception):
    """W&B did not take one run, but may take the others."""

    @property
    def was_deleted(self) -> bool:
        return _DELETED in str(self)


def _finished(row: Row) -> float | None:
    ending = row.status.record.ending
    return ending.ended if ending and ending.state in FINISHED else None


class WandbMirror:
    def __init__(self, view: View, project: str | None, entity: str | None, *, offline: bool) -> None:
        try:
            import wandb
        except ImportError:
            raise SweepError("sync needs the extra 'wandb': pip install wandb") from None
        self.wandb: Any = wandb
        self.view = view
        self.notes: list[str] = []
        self.refusals: list[str] = []
        given = view.sweep.spec.wandb
        self.project = project or (given and given.project) or os.environ.get("WANDB_PROJECT") or view.sweep.root.name
        self.entity = entity or (given and given.entity) or os.environ.get("WANDB_ENTITY")
        self.offline = offline or os.environ.get("WANDB_MODE") in ("offline", "dryrun")
        server = "offline" if self.offline else os.environ.get("WANDB_BASE_URL")
        self.folder = view.store.path / "wandb" / short_hash(server, self.entity, self.project)

    def sync(self) -> Iterator[tuple[Row, int]]:
        """Send what is new. Yield each run that had news, with how many rows of its history were new."""
        in_a_row = 0
        for row in one_per_run(row for row in self.view.points if row.status.record.attempts):
            sent = Sent()
            with suppress(Damaged):
                sent = read_record(Sent, self.folder / f"{row.id}.json") or sent
            if sent.finished not in (None, _finished(row)):
                sent = Sent(deletions=sent.deletions + 1)
            unchanged = (sent.state, sent.attempt) == (row.status.state, row.status.record.attempts)
            if unchanged and row.status.state != State.RUNNING:
                continue
            fresh, reached = self._unsent(row, sent)
            if not fresh and unchanged:
                continue
            try:
                count = self._deliver(row, fresh, reached)
            except _Refused as error:
                self.refusals.append(f"W&B did not take {row.id[:8]}: {error}")
                if (in_a_row := in_a_row + 1) >= _MAX_REFUSALS:
                    self.refusals.append("the other runs were not tried; check the network, or use --offline")
                    return
            else:
                in_a_row = 0
                yield row, count

    def _deliver(self, row: Row, fresh: list[dict[str, Any]], reached: Sent) -> int:
        """Send a run's news, and return how many rows that was."""
        if self.offline:  # W&B cannot add to an offline run, so it is written again whole
            self._send(row, *self._unsent(row, Sent()))
            return len(fresh)
        for _ in range(_MAX_REFUSALS):
            try:
                self._send(row, fresh, reached)
            except _Refused as error:
                if not error.was_deleted:
                    raise
                fresh, reached = self._unsent(row, Sent(deletions=reached.deletions + 1))
                self.notes.append(f"{row.id[:8]} was deleted in W&B, so it was sent again whole, under a new id")
            else:
                return len(fresh)
        raise _Refused("it has been deleted there several times")

    def _unsent(self, row: Row, sent: Sent) -> tuple[list[dict[str, Any]], Sent]:
        """Return the rows that W&B lacks, and what it will have with them.

        W&B's history only grows, so steps that a later attempt has replaced are sent again.
        """
        last = self.view.store.last_attempt(row.id, row.status.record)
        everything = curve(last)
        redone = {step for number, _, step, _ in history(last) if number > sent.attempt} if sent.attempt else set()
        stepless = [values for step, values in everything if step is None]
        stepped = [(step, values) for step, values in everything if step is not None]
        if row.status.state == State.RUNNING:
            stepped = stepped[:-1]  # more may yet be reported for its latest step
        fresh = stepless[sent.stepless :]
        fresh += [
            {**values, "step": step}
            for step, values in stepped
            if sent.step is None or step > sent.step or step in redone
        ]
        step = max((step for step, _ in stepped), default=None)
        return fresh, Sent(
            sent.rows + len(fresh), last.number, step, len(stepless), row.status.state, sent.deletions, _finished(row)
        )

    def _send(self, row: Row, rows: list[dict[str, Any]], reached: Sent) -> None:
        id = f"sweep-{row.id}"  # not the id that the trainer gets, in case it logs to W&B itself
        if reached.deletions:
            id += f"-{reached.deletions + 1}"
        self.folder.mkdir(parents=True, exist_ok=True)
        earlier = list(self.folder.glob(f"wandb/*run-*-{id}"))
        for folder in earlier:
            shutil.rmtree(folder, ignore_errors=True)
        label = " ".join(f"{name}={row.params[name]}" for name in self.view.varied if name in row.params)
        try:
            run = self.wandb.init(
                project=self.project,
                entity=self.entity,
                id=id,
                name=label[:128] or row.id[:8],
                group=self.view.name,
                config={**row.params, "run_id": row.id},
                dir=self.folder,
                mode="offline" if self.offline else "online",
                resume=None if self.offline else "allow",
                settings=self.wandb.Settings(
                    silent=True,
                    console="off",
                    disable_git=True,
                    x_disable_stats=True,
                    x_disable_meta=True,
                    init_timeout=20,
                ),
            )
            run.define_metric("*", step_metric="step")
            # W&B drops a row whose number it has seen, so a sync that is cut short and repeated sends nothing twice.
            for number, values in enumerate(rows, reached.rows - len(rows)):
                run.log(values, step=number, commit=True)
            run.summary.update(
                {name: value for name, (value, _) in self.view.metrics(row).items()} | {"state": reached.state}
            )
            run.finish(exit_code=1 if row.status.state == State.FAILED else 0)
        except self.wandb.errors.Error as error:
            raise self._explained(error, id) from None
        replace(self.folder / f"{row.id}.json", encode(reached))

    def _explained(self, error: Exception, id: str) -> Exception:
        """Some clients retry a deleted id until they time out, and then give the cause only in their log."""
        logs = self.folder.glob(f"wandb/*run-*-{id}/logs/debug-internal.log")
        if _DELETED in str(error) or any(_DELETED in tail(log) for log in logs):
            return _Refused(_DELETED)
        if isinstance(error, self.wandb.errors.AuthenticationError | self.wandb.errors.UsageError):
            return SweepError(f"W&B did not take the runs: {error}; try `wandb login`, or --offline")
        return _Refused(str(error))

    @property
    def offline_folder(self) -> Path:
        return self.folder / "wandb"
