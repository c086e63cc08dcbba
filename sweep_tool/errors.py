"""The one exception that bad input raises, and helpers that say where the input is and what was meant."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

MAX_SHOWN = 20  # problems in one message
MAX_CHOICES = 30  # names in one suggestion


class SweepError(Exception):
    """Bad input. Each of `problems` says where, why and what to do about it."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return self.problems[0]
        lines = [f"{len(self.problems)} problems:", *(f"  {problem}" for problem in self.problems[:MAX_SHOWN])]
        if len(self.problems) > MAX_SHOWN:
            lines.append(f"  and {len(self.problems) - MAX_SHOWN} more")
        return "\n".join(lines)


class NoValueProblem(str):
    """A problem which says that a name has no value. It may only be the consequence of an earlier problem."""


class Origin(NamedTuple):
    """Where a value was written."""

    file: str
    line: int | None = None
    key: str = ""

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.key}" if self.key else place

    def error(self, message: str) -> SweepError:
        """Return an error whose message begins with this place."""
        return SweepError(f"{self}: {message}")

    def no_value_error(self, message: str) -> SweepError:
        """Like `error`, for a name that has no value."""
        return SweepError(NoValueProblem(f"{self}: {message}"))


class Problems:
    """Gathers errors, so that one message can list them all."""

    def __init__(self) -> None:
        self.found: dict[str, None] = {}  # used as an ordered set

    def add(self, error: SweepError) -> None:
        self.found.update(dict.fromkeys(error.problems))

    @contextmanager
    def collect(self) -> Iterator[None]:
        """Record a SweepError that the block raises, and carry on after the block."""
        try:
            yield
        except SweepError as error:
            self.add(error)

    def check(self) -> None:
        """Raise all the problems found so far, if there are any."""
        if self.found:
            raise SweepError(*self.found)


def closest(word: str, known: Iterable[str], cutoff: float = 0.7) -> str | None:
    """Return the known name that `word` most likely misspells, or None if none is near enough."""
    by_lowercase = {name.lower(): name for name in known if name != word}
    matches = difflib.get_close_matches(word.lower(), by_lowercase, n=1, cutoff=cutoff)
    return by_lowercase[matches[0]] if matches else None


def suggest(word: str, known: Iterable[str]) -> str:
    """Return the end of a message about an unknown name: the likely one, or else the choices."""
    names = sorted(known)
    if match := closest(word, names):
        return f"; did you mean '{match}'?"
    if not names:
        return ""
    if len(names) > MAX_CHOICES:
        names = [*names[:MAX_CHOICES], "..."]
    return f"; choose from {', '.join(names)}"


def first_few(items: Sequence[str], *, limit: int) -> str:
    """List items for a message, with an ellipsis for those beyond the limit."""
    if len(items) > limit:
        return ", ".join([*items[:limit], "..."])
    return ", ".join(items)
