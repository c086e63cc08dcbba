"""Waiting out the errors that a network file system gives now and then."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
_PAUSE = 0.2


def patiently(action: Callable[[], T], seconds: float) -> T:
    """Call `action` until it raises no OSError, for at most so many seconds. It must be safe to repeat."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return action()
        except OSError as error:
            if isinstance(error, BrokenPipeError) or time.monotonic() > deadline:  # a pipe never mends
                raise
        time.sleep(_PAUSE)
