"""One attempt, from its claim to its ending."""

import itertools
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from sweep_tool.planning.run import Run
from sweep_tool.run.attempt.causes import OF_ANOTHER_RANK, memory_kills
from sweep_tool.run.attempt.container import image_of
from sweep_tool.run.attempt.guard import Guard
from sweep_tool.run.attempt.invocation import Checkpoints, placeholder_values, prepare
from sweep_tool.run.attempt.named_paths import NamedPaths
from sweep_tool.run.attempt.nodes import Followers
from sweep_tool.run.attempt.origins import Provenance
from sweep_tool.run.attempt.outcome import OUT_OF_MEMORY, Conclusion, Exit, conclude, has_finished, judge
from sweep_tool.run.attempt.pace import Stopwatch
from sweep_tool.run.attempt.processes import Census, kill_all
from sweep_tool.run.attempt.progress import StallWatch, has_checkpoint, last_activity
from sweep_tool.run.attempt.receipts import ReceiptRecorder, reads_changed_input
from sweep_tool.run.attempt.trainer_process import TrainerProcess
from sweep_tool.run.attempt.working_folder import clear_working_folder, link_working_folder
from sweep_tool.run.metrics.capture import Capture
from sweep_tool.run.metrics.paths import Placeholders
from sweep_tool.run.site import Grant
from sweep_tool.spec.language.values import parse_duration
from sweep_tool.spec.schema.executor import Container
from sweep_tool.store.launches import Launch, Want
from sweep_tool.store.metrics import last_values
from sweep_tool.store.records import FINISHED, Claim, State, StopNote
from sweep_tool.store.runs import Attempt
from sweep_tool.store.state import CANCELLED_BY_USER
from sweep_tool.store.store import Store

CANCELLED = StopNote(State.CANCELLED, CANCELLED_BY_USER)
WORKER_LOST = StopNote(State.INTERRUPTED, "its worker or node was lost", is_loss=True)
_LOOK_EVERY = 0.5  # seconds between looks at the store for requests to stop
_YOUNG = 2.0  # seconds for which an attempt looks that often
_LATER_LOOK_EVERY = 2.0  # seconds between its later looks, which are rarer to spare a file server
_AFTER_A_FAILED_RANK = 5.0
_OTHERS = 20  # runs whose outputs are compared with its own. Any other finds the checkpoint as it starts.


@dataclass(frozen=True)
class Task:
    """A claimed attempt."""

    launch: Launch
    want: Want
    run: Run
    attempt: Attempt
    claim: Claim
    grant: Grant


class Supervisor:
    """Starts an attempt's trainer. The worker then polls it, and may ask it to stop."""

    def __init__(self, task: Task, store: Store, guard: Guard, census: Census) -> None:
        self.task = task
        self.store = store
        self.grace = parse_duration(task.run.trainer.stop.grace)
        self.started = time.monotonic()
        self.next_look = self.started + _LOOK_EVERY
        self.memory_kills = memory_kills()
        self.guard = guard
        self.stopwatch = Stopwatch(task.attempt, task.claim)
        self.stall_watch = StallWatch(task.run, task.attempt)
        manifest = task.launch.manifest
        self.values = placeholder_values(task.run, manifest.sweep, manifest.locations, task.attempt)
        self.recorder: ReceiptRecorder | None = None
        self.trainer: TrainerProcess | None = None
        self.followers: Followers | None = None
        self.capture: Capture | None = None
        self.codes: list[int | None] = [None] * task.run.resources.nodes  # each node's exit code
        self.first_failure: int | None = None  # a node
        self.exited: float | None = None
        self.note: StopNote | None = None
        try:
            self.note = CANCELLED if task.attempt.is_cancelled() else self._start(census)
        except OSError as error:
            self.note = StopNote(State.INTERRUPTED, f"the store cannot be written: {error}", is_loss=True)

    def _start(self, census: Census) -> StopNote | None:
        """Start the trainer, or return why it must not start."""
        task, manifest, values = self.task, self.task.launch.manifest, self.values
        snapshot = self.store.frozen(manifest.snapshot)
        if damaged := snapshot.damaged_program():
            task.launch.close(f"{damaged} is damaged; launch again, which mends it")
            return StopNote(State.INTERRUPTED, "the snapshot of its code is damaged")
        paths_named = NamedPaths(task.run, values, snapshot)
        snapshot.linker(paths_named.root).link_named([*task.run.trainer.inputs, *(text for _, text in paths_named.all)])
        # This comes first, so that it notices a change after the check.
        container = Container(**given) if (given := manifest.executor.get("container")) else None
        image = image_of(container, values) if container else None
        recorder = ReceiptRecorder(paths_named, task.launch, task.attempt, self.store, image)
        if changed := reads_changed_input(paths_named):
            return StopNote(State.FAILED, f"the input {changed} has changed since the launch; launch again")
        if fault := recorder.outputs.fault_at_start():
            return self._stop_the_launch(fault)
        receipt = self.store.receipts.remember(recorder.at_start)
        self.store.receipts.save(receipt)
        task.attempt.note_receipt(receipt)
        self.recorder = recorder
        link_working_folder(task.attempt, snapshot, self.store)
        specs = prepare(task.run, task.attempt, values, snapshot.path, task.grant, task.claim.worker, container)
        hidden = dict.fromkeys(manifest.secret_variables, "")  # a trainer may print its environment into its log
        specs = [replace(spec, env=hidden | spec.env) for spec in specs]
        self.capture = Capture(task.run, task.attempt, values, task.claim.started)
        if task.grant.orders:
            self.followers = Followers(task.grant.orders, task.claim.worker, specs)
        self.trainer = TrainerProcess(specs[0], self.guard, census)
        return None

    def stop(self, note: StopNote, grace: float | None = None) -> None:
        """Ask the trainer to stop. The first reason stands, and a trainer that had ended keeps its own outcome."""
        if self.exited is not None and time.monotonic() >= self.exited + self.task.grant.settle:
            return
        if self.note is None:
            self.note = note
            self.task.attempt.note_stop(note)
        self._signal(self.grace if grace is None else grace)

    def _signal(self, grace: float) -> None:
        if self.trainer:
            self.trainer.stop(grace)
        if self.followers:
            self.followers.stop(grace)

    def has_exited(self) -> bool:
        if self.exited is None and self.trainer:
            own, *_ = self.codes
            if own is None:
                own = self.trainer.poll()
            self.codes = [own, *(self.followers.poll() if self.followers else [])]
            if self.first_failure is None and any(self.codes):
                self.first_failure = next(node for node, code in enumerate(self.codes) if code)
                if self.note is None:  # the other ranks would wait for it for ever
                    self._signal(_AFTER_A_FAILED_RANK)
        if self.exited is None and (not self.trainer or None not in self.codes):
            self.exited = time.monotonic()
        return self.exited is not None

    def poll(self) -> Conclusion | None:
        """Return the attempt's ending, once there is one. The caller records it."""
        if not self.has_exited():
            if time.monotonic() >= self.next_look:
                with suppress(OSError):  # a full disk must not end a healthy trainer
                    behind = self.capture and not self.capture.pump()
                    self.next_look = time.monotonic() + (0 if behind else self._interval())
                    self._look_for_requests()
                    self.stopwatch.look()
            return None
        assert self.exited
        if time.monotonic() < self.exited + self.task.grant.settle:
            return None
        if self.capture and not self.capture.pump(final=True):
            return None
        task = self.task
        conclusion = conclude(
            task.run, task.attempt, task.claim, self.values, self._cause(), self.exited - self.started
        )
        conclusion.ending.pace = self.stopwatch.pace(conclusion.ending.pace)
        if not self.trainer:
            conclusion = conclusion._replace(has_left_nothing=True)
        receipt = self.recorder.at_end() if self.recorder else None
        ending = Provenance(self.store).signed(conclusion, task.run, task.attempt, receipt)
        if ending.state in FINISHED and self.guard.holds():  # a worker that lost its lease may have been replaced
            clear_working_folder(task.attempt)
        return conclusion._replace(ending=ending)

    def _interval(self) -> float:
        return _LOOK_EVERY if time.monotonic() < self.started + _YOUNG else _LATER_LOOK_EVERY

    def is_busy(self) -> bool:
        """Say whether it has work to do at once."""
        return self.exited is not None or time.monotonic() >= self.next_look

    def _look_for_requests(self) -> None:
        if self.task.attempt.is_cancelled():
            self.stop(CANCELLED)
        elif self.task.launch.is_stopped():
            self.stop(StopNote(State.INTERRUPTED, "stopped by Ctrl-C"))
        elif self.recorder and (fault := self.recorder.outputs.fault(self._other_runs)):
            self.stop(self._stop_the_launch(fault))
        elif self.stall_watch.is_due() and (
            stall := self.stall_watch.stall(self.store.now(), self._has_checkpoint, self._has_shown_its_sign)
        ):
            self.stop(StopNote(State.FAILED, stall, is_mishap=True))

    def _has_shown_its_sign(self) -> bool:
        return bool(self._exit().finished)

    def _has_checkpoint(self) -> bool:
        return has_checkpoint(self.task.run, self.task.attempt, self.values)

    def _stop_the_launch(self, fault: str) -> StopNote:
        self.task.launch.close(fault)
        return StopNote(State.FAILED, fault)

    def _other_runs(self) -> Iterator[NamedPaths]:
        """Yield the paths that some other runs of the launch name."""
        launch, manifest = self.task.launch, self.task.launch.manifest
        for entry in itertools.islice(launch.entries(skip={self.task.run.id}), _OTHERS):
            if entry.run:
                run = Run.model_validate(entry.run)
                values = placeholder_values(run, manifest.sweep, manifest.locations, self.store.attempt(run.id, 1))
                yield NamedPaths(run, values, self.store.frozen(manifest.snapshot))

    def _cause(self) -> StopNote | Exit:
        """Return what decides the attempt's state: why it was stopped, or else how its trainer exited."""
        if self.note:
            stall = self.note.reason if self.note.is_mishap else None
            return replace(self._exit(), code=0, stall=stall) if self._finished_anyway(self.note) else self.note
        seen = self._exit()
        return self._fallback(seen) or seen

    def _finished_anyway(self, note: StopNote) -> bool:
        """Say whether a trainer that was asked to stop went on to its end, or had only hung after it."""
        if not self.capture or not self.guard.holds():  # another attempt may have begun
            return False
        has_hung = note.is_mishap and (self._has_shown_its_sign() or not self._may_save_in_another_attempt())
        ended_well = note.state != State.FAILED and all(code == 0 for code in self.codes)
        return bool(has_hung or ended_well) and has_finished(self._exit(), last_values(self.task.attempt))

    def _may_save_in_another_attempt(self) -> bool:
        """A trainer that hangs after its last step may not have saved its last checkpoint, so it gets one more try."""
        before, last_step = self.task.attempt.previous_ending(), self.task.run.trainer.steps
        has_had_its_try = before and last_step and (before.furthest or 0) >= last_step
        return not has_had_its_try and self._has_checkpoint()

    def _fallback(self, seen: Exit) -> StopNote | None:
        """If a resumed trainer crashed before it reported anything, let the next attempt try an older checkpoint."""
        attempt, resume = self.task.attempt, self.task.run.trainer.resume
        if not (resume and seen.code and attempt.was_resumed()):
            return None
        last = last_values(attempt)
        note = judge(attempt, seen, last)
        if note.state != State.FAILED or note.reason.startswith(OUT_OF_MEMORY) or attempt.number in last.attempts:
            return None
        if OF_ANOTHER_RANK.search(note.reason) or "NCCL" in note.reason:  # which is no fault of the checkpoint
            return None
        assert self.capture
        if not Checkpoints(resume, self.capture.values, attempt).has_fallback():
            return None
        attempt.note_could_not_resume()
        return StopNote(State.INTERRUPTED, f"could not resume from {attempt.resumed_from()}: {note.reason}")

    def _exit(self) -> Exit:
        assert self.capture
        node = self.first_failure or 0
        code = self.codes[node] or 0
        killed_for_memory = code != 0 and memory_kills() > self.memory_kills
        seen = exit_seen(self.task.run, self.capture, code)
        return replace(seen, node=node, killed_for_memory=killed_for_memory, survived=self.stall_watch.survived)


def exit_seen(run: Run, capture: Capture, code: int) -> Exit:
    """Describe a trainer's exit, once all its output has been read."""
    finished, diverged = run.trainer.finished, run.trainer.diverged
    return Exit(
        code=code,
        nodes=run.resources.nodes,
        metric=run.metric,
        finished=capture.shows(finished) if finished else None,
        diverged=bool(diverged and capture.shows(diverged)),
        last_step=run.trainer.steps,
    )


def reap(store: Store, run: Run, attempt: Attempt, claim: Claim, values: Placeholders) -> bool:
    """End the attempt of a worker that is gone. Return False while some of its processes survive on this host."""
    store.workers.retire(claim.worker)
    if not kill_all(f"{claim.worker}/"):
        return False
    seconds = max(0.0, last_activity(attempt) - claim.started) if claim.started else 0.0
    Capture(run, attempt, values, claim.started).finish()
    cause = attempt.read_stop_note() or WORKER_LOST
    conclusion = conclude(run, attempt, claim, values, cause, seconds)
    attempt.end(Provenance(store).signed(conclusion, run, attempt))
    return True
