"""A run's folder and its attempts.

An attempt's folder has these files. Nodes after the first number theirs, as in `stdout.1.log`.

- `claim.json`: Which worker took the attempt, where, when, and with which code.
- `worker-WORKER`: Empty. Its name identifies the worker if the claim is damaged.
- `receipt-HASH`: Empty. Its name says which receipt the attempt began with.
- `config.json`: The trainer's args.
- `settings.SUFFIX`: The copy of `trainer.config`, with the args merged in.
- `wandb-config.yaml`: The same args for `wandb.config`, under `trainer.wandb_config`.
- `opened.txt`: The settings files and programs that its Python processes opened.
- `packages.txt`: The version of Python and of each package, on one line for each interpreter that the trainer started.
- `command.sh`: The command and its variables. You can run it by hand.
- `by-hand.jsonl`: What such a run by hand reported. It is not part of the results.
- `resumed`: The checkpoint, if the trainer was given its args for resuming.
- `torn`: Empty. It is there if the trainer could not resume from that checkpoint.
- `stdout.log`, `stderr.log`: The trainer's output.
- `stdout.N.exit`: The exit code on a later node.
- `metrics.jsonl`: What the trainer wrote to `$SWEEP_METRICS`.
- `metrics.captured.jsonl`: The metrics that sweep read from its other output.
- `wandb.jsonl`, `wandb/`: The trainer's `wandb.log` calls, and W&B's own files.
- `framework.jsonl`: What Hugging Face's Trainer or Lightning logged, under `metrics.framework`.
- `bin/`: Under Apptainer, a wrapper that keeps the image mounted through a preemption.
- `step.exit`: Under pyxis, the trainer's exit code. It is empty while the trainer runs.
- `cancel`: Empty. It asks the attempt to stop, or not to start.
- `stopping.json`: Why the worker is stopping the trainer.
- `end.json`: How the attempt ended, with the run's metrics and totals so far.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sweep_tool.store.files import Damaged, create_once, encode, names_in, read_record, replace, tail
from sweep_tool.store.records import FINISHED, Claim, Ending, State, StopNote
from sweep_tool.store.workers import DEFAULT_LEASE

CAPTURED = "metrics.captured.jsonl"
PACKAGES = "packages.txt"
_MAX_PACKAGES = 1 << 20  # bytes


@dataclass(frozen=True)
class Attempt:
    run: Path
    number: int
    reading: Path | None = None  # the folder of another reading of its logs, to use in place of its own

    @cached_property
    def path(self) -> Path:
        return self.run / f"attempt-{self.number}"

    @cached_property
    def work(self) -> Path:
        """The trainer's folder, which all attempts share."""
        return self.run / "work"

    @cached_property
    def cwd(self) -> Path:
        """Where the trainer runs, in all attempts. The two folders above stand for those above the project."""
        return self.run / "cwd" / "_parent" / "_project"

    @property
    def cwd_levels(self) -> list[Path]:
        return [self.cwd, self.cwd.parent, self.cwd.parent.parent]

    @property
    def captured(self) -> Path:
        """The file of the metrics that were read from the trainer's output."""
        return self.reading / f"attempt-{self.number}.jsonl" if self.reading else self.path / CAPTURED

    def file(self, name: str, node: int = 0) -> Path:
        """Return a file's path, numbered for its node: `stdout.log` for the first, then `stdout.1.log` and so on."""
        return self.path / (name.replace(".", f".{node}.", 1) if node else name)

    def logs(self) -> list[Path]:
        """List the logs, the first node's first."""
        names = [name for name in names_in(self.path) if name.endswith(".log")]
        return [self.path / name for name in sorted(names, key=lambda name: (len(name), name))]

    def packages(self) -> dict[str, str]:
        """Return the versions of Python and its packages. Of several interpreters, the trainer's has the most."""
        lines = tail(self.file(PACKAGES), _MAX_PACKAGES).splitlines()
        words = max((line.split() for line in lines), key=len, default=[])
        return dict(word.partition("==")[::2] for word in words)

    def next(self) -> "Attempt":
        return Attempt(self.run, self.number + 1)

    def so_far(self) -> list["Attempt"]:
        return [Attempt(self.run, number, self.reading) for number in range(1, self.number + 1)]

    def claim(self, claim: Claim) -> bool:
        """Take the attempt. Of any number of workers that try, exactly one gets True."""
        self.path.mkdir(parents=True, exist_ok=True)
        if not create_once(self.file("claim.json"), encode(claim)):
            return False
        with suppress(OSError):
            self.file(f"worker-{claim.worker}").touch()  # names the owner even if the claim is damaged
        return True

    def read_claim(self) -> Claim | None:
        """Return the claim. In place of a damaged one, return a claim that names only its worker."""
        try:
            return read_record(Claim, self.file("claim.json"))
        except Damaged:
            owners = [name.removeprefix("worker-") for name in names_in(self.path) if name.startswith("worker-")]
            return Claim(owners[0] if owners else "unknown", DEFAULT_LEASE)

    def end(self, ending: Ending) -> bool:
        """Record the ending. Return False if someone else has ended the attempt, in which case their record stands."""
        if not create_once(self.file("end.json"), encode(ending)):
            return False
        if ending.state in FINISHED:
            with suppress(OSError):  # a second copy: quicker to find, and a finished run survives damage to either
                replace(self.run / "result.json", encode(ending))
        return True

    def amend(self, ending: Ending) -> None:
        """Replace the ending, after the attempt's logs have been read again."""
        replace(self.file("end.json"), encode(ending))
        if ending.state in FINISHED:
            replace(self.run / "result.json", encode(ending))

    def read_ending(self) -> Ending | None:
        return read_record(Ending, self.file("end.json"))

    def previous_ending(self) -> Ending | None:
        for earlier in reversed(self.so_far()[:-1]):
            with suppress(Damaged):
                if ending := earlier.read_ending():
                    return ending
        return None

    def note_receipt(self, name: str) -> None:
        self.file(f"receipt-{name}").touch()

    def receipt(self) -> str | None:
        """Return the name of the receipt from the attempt's start."""
        names = (name for name in names_in(self.path) if name.startswith("receipt-"))
        return next((name.removeprefix("receipt-") for name in names), None)

    def note_resumed(self, checkpoint: str) -> None:
        """Record that the trainer was given its args for resuming, and which match of `if_exists` they name."""
        self.file("resumed").write_text(checkpoint)

    def resumed_from(self) -> str | None:
        return tail(self.file("resumed")) or None

    def note_could_not_resume(self) -> None:
        self.file("torn").touch()

    def could_not_resume(self) -> bool:
        return self.file("torn").exists()

    def was_resumed(self) -> bool:
        return self.file("resumed").exists()

    def note_stop(self, note: StopNote) -> None:
        with suppress(OSError):
            replace(self.file("stopping.json"), encode(note))

    def read_stop_note(self) -> StopNote | None:
        with suppress(Damaged):
            return read_record(StopNote, self.file("stopping.json"))
        return None

    def cancel(self) -> None:
        """Ask for this attempt to stop or, if nobody has claimed it, not to start."""
        self.path.mkdir(parents=True, exist_ok=True)
        self.file("cancel").touch()

    def is_cancelled(self) -> bool:
        return "cancel" in names_in(self.path)

    def withdraw_cancel(self) -> None:
        self.file("cancel").unlink(missing_ok=True)


@dataclass(slots=True)
class RunRecord:
    """What the files say of a run. `state.py` turns it into a state."""

    attempts: int = 0
    ending: Ending | None = None  # of the last attempt
    claim: Claim | None = None  # of the last attempt, while it has no ending
    cancelled: bool = False  # before its next attempt was claimed
    damaged: tuple[str, ...] = ()
    is_unreadable: bool = False  # so nothing else here is known
    reading: Path | None = None  # see Attempt.reading


def read_run(folder: str) -> RunRecord:
    """Read a run's folder. It is given as text, since making a Path for each of 100,000 runs is slow."""
    damaged: tuple[str, ...] = ()
    try:
        if result := read_record(Ending, f"{folder}/result.json"):
            return RunRecord(result.attempt, result)
    except Damaged as error:
        damaged = (error.path,)
    record = RunRecord(damaged=damaged)
    for attempt in _attempts_newest_first(Path(folder)):
        names = names_in(attempt.path)
        if "end.json" in names:
            _add_ending(record, attempt)
            break
        if "claim.json" in names:
            record.attempts, record.claim = attempt.number, attempt.read_claim()
            if record.claim and not record.claim.started:  # it was pieced together
                record.damaged += (str(attempt.file("claim.json")),)
            break
        if "cancel" in names:
            record.cancelled = True
    return record


def _attempts_newest_first(run: Path) -> list[Attempt]:
    suffixes = (name.removeprefix("attempt-") for name in names_in(run) if name.startswith("attempt-"))
    numbers = [int(suffix) for suffix in suffixes if suffix.isdecimal()]
    return [Attempt(run, number) for number in sorted(numbers, reverse=True)]


def _add_ending(record: RunRecord, attempt: Attempt) -> None:
    record.attempts = attempt.number
    try:
        record.ending = attempt.read_ending()
    except Damaged as error:
        # If result.json is damaged too, the run has finished, but nobody knows how. Repeating it is the user's choice.
        state = State.FAILED if record.damaged else State.INTERRUPTED
        record.ending = Ending(state, attempt.number, f"its record is damaged: {error.path}")
        record.damaged += (error.path,)
