"""What expressions and references may ask of the point, or the row, at which they are evaluated."""

from typing import Any, Protocol

from sweep_tool.errors import Origin, SweepError
from sweep_tool.language.values import Key


class UnknownName(Exception):
    """A name that cannot be looked up. The expression or reference that used it adds where it was written."""

    def at(self, origin: Origin) -> SweepError:
        return origin.error(str(self))


class UnsetName(UnknownName):
    """A name that could be a parameter, but that nothing sets at this point."""

    def at(self, origin: Origin) -> SweepError:
        return origin.no_value_error(str(self))


class Names(Protocol):
    def lookup(self, key: Key) -> Any:
        """Return the value under a key, or raise UnknownName."""

    def variable(self, name: str) -> str | None:
        """Return an environment variable, or None if it is not set."""

    def read(self, path: str) -> str:
        """Return a file's text, or raise ValueError."""

    def glob(self, pattern: str) -> list[str]:
        """Return the paths that match, or raise ValueError."""
