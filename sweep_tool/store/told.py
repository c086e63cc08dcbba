"""Which messages of `notify` have been sent. Of any number of senders on any hosts, one gets each try."""

from dataclasses import dataclass
from pathlib import Path

from sweep_tool.store.files import create_once, modified, names_in, tail

MOST_TRIES = 10


@dataclass(frozen=True)
class Try:
    path: Path  # it holds the sender's name

    @property
    def sender(self) -> str:
        return tail(self.path)

    @property
    def began(self) -> float:
        return modified(self.path) or 0.0

    @property
    def failure(self) -> str:
        return tail(self.path.with_name(f"{self.path.name}.failed"))

    def note_failure(self, reason: str) -> None:
        create_once(self.path.with_name(f"{self.path.name}.failed"), reason)


class Told:
    """A message's key names its event and its channel."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def was_sent(self, key: str) -> bool:
        return f"{key}.sent" in names_in(self.folder)

    def note_sent(self, key: str) -> None:
        create_once(self.folder / f"{key}.sent", "")

    def tries(self, key: str) -> list[Try]:
        names = set(names_in(self.folder))
        return [Try(self.folder / name) for number in range(MOST_TRIES) if (name := f"{key}.try-{number}") in names]

    def claim(self, key: str, number: int, sender: str) -> Try | None:
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / f"{key}.try-{number}"
        return Try(path) if create_once(path, sender) else None

    def failures(self) -> list[str]:
        """Say why the messages that are still unsent failed."""
        names = sorted(names_in(self.folder))
        last_tries = {name.partition(".")[0]: name for name in names if name.endswith(".failed")}
        reasons = (tail(self.folder / name) for key, name in last_tries.items() if f"{key}.sent" not in names)
        return list(dict.fromkeys(reasons))
