"""A flat file of tokens, of which only the windows that are asked for are read.

A memory map would read megabytes ahead of each window, and would hold the interpreter's lock while it waits.
"""

import os
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

_CAN_ADVISE = hasattr(os, "posix_fadvise")  # macOS cannot


class TokenFile:
    def __init__(self, path: str, dtype: str) -> None:
        """Raise OSError if it cannot be read, and ValueError if it does not hold whole tokens."""
        self.dtype = np.dtype(dtype)
        with open(path, "rb") as file:
            self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)
        self.nbytes = os.fstat(self._descriptor).st_size
        if not self.nbytes or self.nbytes % self.dtype.itemsize:
            raise ValueError(path)
        if _CAN_ADVISE:
            os.posix_fadvise(self._descriptor, 0, 0, os.POSIX_FADV_RANDOM)

    def __len__(self) -> int:
        return self.nbytes // self.dtype.itemsize

    def _bytes_of(self, window: slice) -> tuple[int, int]:
        start, stop, _ = window.indices(len(self))
        return start * self.dtype.itemsize, (stop - start) * self.dtype.itemsize

    def request(self, window: slice) -> None:
        """Have the kernel begin to fetch a window, so that a batch's windows arrive together."""
        if _CAN_ADVISE:
            os.posix_fadvise(self._descriptor, *self._bytes_of(window), os.POSIX_FADV_WILLNEED)

    def __getitem__(self, window: slice) -> NDArray[Any]:
        offset, size = self._bytes_of(window)
        return np.frombuffer(os.pread(self._descriptor, size, offset), self.dtype)
