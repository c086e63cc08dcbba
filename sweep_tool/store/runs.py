"""A run's folder and its attempts."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sweep_tool.store.files import Damaged, create_once, encode, names_in, read_record, replace
from sweep_tool.store.records import FINISHED, Claim, Ending, State, StopNote
from sweep_tool.store.workers import DEFAULT_LEASE


@dataclass(frozen=True)
class Attempt:
    run: Path
    number: int

    @property
    def path(self) -> Path:
        return self.run / f"attempt-{self.number}"

    @property
    def work(self) -> Path:
        """The trainer's folder, which all attempts share."""
        return self.run / "work"

    def file(self, name: str, node: int = 0) -> Path:
        """`stdout.log` for the first node, `stdout.1.log` for the next, and so on."""
        return self.path / (name.replace(".", f".{node}.", 1) if node else name)

    def logs(self) -> list[Path]:
        return sorted(
            (self.path / name for name in names_in(self.path) if name.endswith(".log")),
            key=lambda p: (len(p.name), p.name),
        )

    def next(self) -> "Attempt":
        return Attempt(self.run, self.number + 1)

    def so_far(self) -> list["Attempt"]:
        return [Attempt(self.run, number) for number in range(1, self.number + 1)]

    def claim(self, claim: Claim) -> bool:
        self.path.mkdir(parents=True, exist_ok=True)
        if not create_once(self.file("claim.json"), encode(claim)):
            return False
        with suppress(OSError):
            self.file(f"worker-{claim.worker}").touch()  # names the owner even if the claim is damaged
        return True

    def read_claim(self) -> Claim | None:
        try:
            return read_record(Claim, self.file("claim.json"))
        except Damaged:
            owners = [name.removeprefix("worker-") for name in names_in(self.path) if name.startswith("worker-")]
            return Claim(owners[0] if owners else "unknown", DEFAULT_LEASE)

    def end(self, ending: Ending) -> bool:
        """False if someone else has ended it: then theirs is the record."""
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
    """What the files say of a run. Whether the owner of an unended attempt lives is a question for its worker."""

    attempts: int = 0
    ending: Ending | None = None  # of the last attempt
    claim: Claim | None = None  # of the last attempt, while it has no ending
    cancelled: bool = False  # before its next attempt was claimed
    damaged: tuple[str, ...] = ()

    @property
    def state(self) -> State:
        if self.ending and self.ending.state in FINISHED:
            return self.ending.state
        if self.claim:
            return State.RUNNING
        if self.cancelled:
            return State.CANCELLED
        return self.ending.state if self.ending else State.NEW


def read_run(folder: str) -> RunRecord:
    damaged: tuple[str, ...] = ()
    try:
        if result := read_record(Ending, f"{folder}/result.json"):
            return RunRecord(result.attempt, result)
    except Damaged as error:
        damaged = error.args
    run = Path(folder)
    numbers = [int(name[8:]) for name in names_in(run) if name.startswith("attempt-") and name[8:].isdecimal()]
    cancelled = False
    for number in sorted(numbers, reverse=True):
        attempt = Attempt(run, number)
        names = names_in(attempt.path)
        try:
            if "end.json" in names:
                return RunRecord(number, attempt.read_ending(), None, cancelled, damaged)
        except Damaged as error:
            # With both copies gone it is known to have finished but not how, and repeating it is the user's choice.
            state = State.FAILED if damaged else State.INTERRUPTED
            ending = Ending(state, number, f"its record is damaged: {error}")
            return RunRecord(number, ending, None, cancelled, damaged + error.args)
        if "claim.json" in names:
            claim = attempt.read_claim()
            if claim and not claim.started:
                damaged += (str(attempt.file("claim.json")),)
            return RunRecord(number, None, claim, cancelled, damaged)
        cancelled |= "cancel" in names
    return RunRecord(cancelled=cancelled, damaged=damaged)
