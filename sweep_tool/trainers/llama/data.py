"""Batches of tokens that depend only on the seed and the step, so that resuming needs no saved position."""

import hashlib
import os
import sysconfig
import zlib
from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweep_tool.trainers.llama.settings import Data, Source
from sweep_tool.trainers.protocol import refuse

Tokens = NDArray[Any]

# Tests, tables of codecs, GUI code, and what differs from one installation of a Python version to another.
_LEFT_OUT = (
    *("test", "tests", "idle_test", "idlelib", "tkinter", "turtle.py", "turtledemo", "encodings", "lib2to3"),
    *("site-packages", "dist-packages", "ensurepip", "distutils", "venv", "__pycache__", "sitecustomize.py"),
)
_WORD = 2**64 - 1


def stdlib_text() -> tuple[Tokens, Tokens]:
    """The bytes of Python's standard library, with a tenth of its files held out."""
    root = Path(sysconfig.get_path("stdlib"))
    parts: tuple[list[bytes], list[bytes]] = ([], [])
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if name not in _LEFT_OUT and not name.startswith("config-"))
        for name in sorted(names):
            if name.endswith(".py") and name not in _LEFT_OUT and not name.startswith("_sysconfigdata"):
                path = Path(folder, name)
                parts[zlib.crc32(str(path.relative_to(root)).encode()) % 10 == 0].append(path.read_bytes())
    return np.frombuffer(b"".join(parts[0]), np.uint8), np.frombuffer(b"".join(parts[1]), np.uint8)


def shuffled(index: int, count: int, key: int) -> int:
    """A permutation of range(count) that takes no memory: a Feistel network, applied until it lands in range."""
    half = max(1, (count - 1).bit_length() + 1) // 2 or 1
    mask = (1 << half) - 1
    while True:
        left, right = index >> half, index & mask
        for turn in range(4):
            mixed = ((right + 1) * 0x9E3779B97F4A7C15 + key + turn * 0xD1B54A32D192ED03) & _WORD
            mixed = ((mixed ^ (mixed >> 30)) * 0xBF58476D1CE4E5B9) & _WORD
            left, right = right, left ^ ((mixed >> 31) & mask)
        index = left << half | right
        if index < count:
            return index


class Mix:
    """An endless sequence of windows from weighted sources. A source repeats only when all of it has been used."""

    def __init__(
        self, names: list[str], sources: list[Tokens], weights: Sequence[float], seq_len: int, seed: int
    ) -> None:
        self.names = names
        self.sources = sources
        self.seq_len = seq_len
        self.seed = seed
        self.windows = [(len(source) - 1) // seq_len for source in sources]
        for name, count in zip(names, self.windows, strict=True):
            if count < 1:
                refuse(f"{name} holds fewer than seq_len + 1 = {seq_len + 1} tokens")
        total = sum(map(Fraction, weights))
        self.edges = [0]  # the weights, as whole numbers, added up
        for weight in weights:
            self.edges.append(self.edges[-1] + max(1, round(Fraction(weight) / total * 10**9)))

    def locate(self, index: int) -> tuple[int, int]:
        """Which source gives this window, and how many it gave before. Each half of them gets its exact share."""
        low, high = 0, len(self.sources)
        while high - low > 1:
            middle = (low + high) // 2
            share, total = self.edges[middle] - self.edges[low], self.edges[high] - self.edges[low]
            before, after = ((count * share + total // 2) // total for count in (index, index + 1))
            low, high, index = (low, middle, before) if after > before else (middle, high, index - before)
        return low, index

    def batch(self, indices: Iterable[int]) -> NDArray[np.int64]:
        """(len(indices), seq_len + 1): each row is inputs, and shifted by one, targets."""
        rows = []
        for index in indices:
            source, drawn = self.locate(index)
            epoch, position = divmod(drawn, self.windows[source])
            key = zlib.crc32(f"{self.seed} {source} {epoch}".encode()) * 0x100000001B3
            start = shuffled(position, self.windows[source], key) * self.seq_len
            rows.append(self.sources[source][start : start + self.seq_len + 1])
        return np.stack(rows).astype(np.int64)

    def epochs(self, windows: int) -> dict[str, float]:
        """How many times each source is gone through in so many windows."""
        shares = np.diff(self.edges) / self.edges[-1]
        return {
            name: float(windows * share / count)
            for name, share, count in zip(self.names, shares, self.windows, strict=True)
        }


def _mapped(source: Source, data: Data) -> Tokens:
    try:
        return np.memmap(source.path, data.dtype, mode="r")
    except OSError as error:
        refuse(f"cannot read the tokens {source.path}: {error.strerror}; `sweep data prepare` writes such files")
    except ValueError:
        refuse(f"{source.path} is not a flat file of {data.dtype} tokens")


def _fingerprint(sources: list[Tokens]) -> str:
    """Of all the data if it is small; otherwise of its size and 64 blocks."""
    digest = hashlib.sha256()
    for source in sources:
        digest.update(str(len(source)).encode())
        if source.nbytes <= 32 << 20:
            digest.update(source.data)
        else:
            for start in range(0, len(source), len(source) // 64):
                digest.update(source[start : start + 4096].data)
    return digest.hexdigest()[:12]


def open_data(data: Data, seq_len: int, seed: int) -> tuple[Mix, Mix, str]:
    """Training data, validation data (the same for every seed), and a hash that names both."""
    if data.kind == "stdlib":
        train, val = stdlib_text()
        name = "the standard library's text"
        return Mix([name], [train], [1], seq_len, seed), Mix([name], [val], [1], seq_len, 0), _fingerprint([train, val])
    mixes = []
    for sources, order in ((data.train, seed), (data.val, 0)):
        arrays = [_mapped(source, data) for source in sources]
        weights = [source.weight or len(array) for source, array in zip(sources, arrays, strict=True)]
        mixes.append(Mix([source.path for source in sources], arrays, weights, seq_len, order))
    return mixes[0], mixes[1], _fingerprint(mixes[0].sources + mixes[1].sources)
