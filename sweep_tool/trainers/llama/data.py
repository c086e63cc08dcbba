"""Batches of tokens that depend only on the seed and the step, so that resuming needs no saved position."""

import hashlib
import os
import sysconfig
import zlib
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cache
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sweep_tool.trainers.llama.settings import Data, Settings, Source
from sweep_tool.trainers.llama.token_file import TokenFile
from sweep_tool.trainers.protocol import refuse

Tokens = NDArray[Any] | TokenFile

# Tests, tables of codecs, GUI code, and what differs from one installation of a Python version to another.
_LEFT_OUT = (
    *("test", "tests", "idle_test", "idlelib", "tkinter", "turtle.py", "turtledemo", "encodings", "lib2to3"),
    *("site-packages", "dist-packages", "ensurepip", "distutils", "venv", "__pycache__", "sitecustomize.py"),
)
_WORD = 2**64 - 1
_VALIDATION_SEED = 0  # every run is evaluated on the same windows
_HASHED_WHOLE = 32 << 20  # bytes; larger sources are sampled


@cache
def stdlib_text() -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Return the bytes of Python's standard library, for training and for validation, which gets one file in ten."""
    root = Path(sysconfig.get_path("stdlib"))
    train, val = bytearray(), bytearray()
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if name not in _LEFT_OUT and not name.startswith("config-"))
        for name in sorted(names):
            if not name.endswith(".py") or name in _LEFT_OUT or name.startswith("_sysconfigdata"):
                continue
            path = Path(folder, name)
            if zlib.crc32(str(path.relative_to(root)).encode()) % 10 == 0:
                val += path.read_bytes()
            else:
                train += path.read_bytes()
    return np.frombuffer(train, np.uint8), np.frombuffer(val, np.uint8)


def _lines_of(text: NDArray[np.uint8], part: str) -> NDArray[np.uint8]:
    """Keep one kind of line. The kinds differ enough to stand for sources in an example."""
    if part == "all":
        return text

    def kind(line: bytes) -> str:
        if line.startswith(b"#"):
            return "comments"
        return "definitions" if line.startswith((b"def ", b"class ", b"import ", b"from ")) else "statements"

    lines = text.tobytes().splitlines(keepends=True)
    return np.frombuffer(b"".join(line for line in lines if kind(line.lstrip()) == part), np.uint8)


def shuffled(index: int, count: int, key: int) -> int:
    """Return the item at `index` in a permutation of range(count), which `key` chooses.

    The permutation is never stored, because there may be billions of windows. A Feistel network permutes the numbers
    of 2 * `half` bits, and is applied again until its result is below `count`. The constants only mix the bits.
    """
    bits = (count - 1).bit_length()
    half = max(1, (bits + 1) // 2)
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
        shares = [max(1, round(Fraction(weight) / total * 10**9)) for weight in weights]  # integers, to be exact
        self.edges = [0, *accumulate(shares)]  # source i has the share between edges i and i + 1
        self.in_use = list(self.windows)  # how many of each source's windows are ever drawn

    @property
    def shares(self) -> list[Fraction]:
        return [Fraction(high - low, self.edges[-1]) for low, high in pairwise(self.edges)]

    def limit_to(self, tokens: int) -> None:
        """Use only so many tokens, of each source its share. They are those that an unlimited run would see first."""
        self.in_use = [max(1, round(share * tokens / self.seq_len)) for share in self.shares]
        for name, wanted, count in zip(self.names, self.in_use, self.windows, strict=True):
            if wanted > count:
                refuse(
                    f"unique_tokens asks for {wanted * self.seq_len:,} of {name}, which has {count * self.seq_len:,}"
                )

    def _window(self, source: int, drawn: int) -> int:
        def key(epoch: int) -> int:
            return zlib.crc32(f"{self.seed} {source} {epoch}".encode()) * 0x100000001B3

        count, in_use = self.windows[source], self.in_use[source]
        epoch, position = divmod(drawn, in_use)
        if epoch and in_use < count:
            return shuffled(shuffled(position, in_use, key(epoch)), count, key(0))
        return shuffled(position, count, key(epoch))

    def locate(self, index: int) -> tuple[int, int]:
        """Return the source of the window at `index`, and how many windows that source gave before it.

        The sources are halved until one is left. Of the first n windows, the lower half gets n times its share,
        rounded. So a window belongs to the lower half if it raises that count.
        """
        low, high = 0, len(self.sources)
        while high - low > 1:
            middle = (low + high) // 2
            share = self.edges[middle] - self.edges[low]
            total = self.edges[high] - self.edges[low]
            lower_before = (index * share + total // 2) // total
            lower_after = ((index + 1) * share + total // 2) // total
            if lower_after > lower_before:
                high, index = middle, lower_before
            else:
                low, index = middle, index - lower_before
        return low, index

    def batch(self, indices: Iterable[int]) -> NDArray[np.int64]:
        """Return a row of seq_len + 1 tokens for each index, which holds both the inputs and the targets."""
        windows = []
        for index in indices:
            source, drawn = self.locate(index)
            start = self._window(source, drawn) * self.seq_len
            windows.append((self.sources[source], slice(start, start + self.seq_len + 1)))
        for tokens, window in windows:
            if isinstance(tokens, TokenFile):
                tokens.request(window)
        return np.stack([tokens[window] for tokens, window in windows]).astype(np.int64)

    def epochs(self, windows: int) -> dict[str, float]:
        """Return how many passes over each source this many windows make."""
        shares = np.diff(self.edges) / self.edges[-1]
        return {
            name: float(windows * share / count)
            for name, share, count in zip(self.names, shares, self.in_use, strict=True)
        }


def _opened(source: Source, data: Data) -> Tokens:
    try:
        return TokenFile(source.path, data.dtype)
    except OSError as error:
        refuse(f"cannot read the tokens {source.path}: {error.strerror}; `sweep data prepare` writes such files")
    except ValueError:
        refuse(f"{source.path} is not a flat file of {data.dtype} tokens")


def _fingerprint(sources: list[Tokens]) -> str:
    """Hash the data. Of a large source, only its size and 64 evenly spaced blocks are hashed."""
    digest = hashlib.sha256()
    for source in sources:
        digest.update(str(len(source)).encode())
        if source.nbytes <= _HASHED_WHOLE:
            digest.update(source[:].data)
        else:
            for start in range(0, len(source), len(source) // 64):
                digest.update(source[start : start + 4096].data)
    return digest.hexdigest()[:12]


def _file_mix(sources: list[Source], data: Data, seq_len: int, seed: int) -> Mix:
    arrays = [_opened(source, data) for source in sources]
    weights = [source.weight or len(array) for source, array in zip(sources, arrays, strict=True)]
    return Mix([source.path for source in sources], arrays, weights, seq_len, seed)


class Corpus(NamedTuple):
    train: Mix
    val: list[Mix]  # one for each of `sources`, or else just one
    version: str  # a hash of both


def open_data(data: Data, seq_len: int, seed: int) -> Corpus:
    """Open the training and validation data. `seed` orders only the training data."""
    if data.kind == "stdlib":
        train_text, val_text = (_lines_of(text, data.part) for text in stdlib_text())
        names = [f"the standard library's {'text' if data.part == 'all' else data.part}"]
        train = Mix(names, [train_text], weights=[1], seq_len=seq_len, seed=seed)
        val = Mix(names, [val_text], weights=[1], seq_len=seq_len, seed=_VALIDATION_SEED)
    else:
        train = _file_mix(data.train, data, seq_len, seed)
        val = _file_mix(data.val, data, seq_len, _VALIDATION_SEED)
    return Corpus(train, [val], _fingerprint(train.sources + val.sources))


def open_corpus(settings: Settings) -> Corpus:
    """Open a run's `data` or its `sources`. The version covers sources of weight 0 too, so all mixtures share it."""
    seq_len, seed = settings.seq_len, settings.seed
    if settings.sources:
        sources = sorted(settings.sources.items())  # the order in which they were written is no part of a run's id
        parts = {name: open_data(each.data, seq_len, seed) for name, each in sources}
        used = [
            (f"{name} ({label})", tokens, Fraction(each.weight) * share)
            for name, each in sources
            for label, tokens, share in zip(*_contents(parts[name].train), strict=True)
            if each.weight
        ]
        names, arrays, weights = map(list, zip(*used, strict=True))
        version = hashlib.sha256(" ".join(part.version for part in parts.values()).encode()).hexdigest()[:12]
        corpus = Corpus(Mix(names, arrays, weights, seq_len, seed), [part.val[0] for part in parts.values()], version)
    else:
        corpus = open_data(settings.data, seq_len, seed)
    if settings.unique_tokens:
        corpus.train.limit_to(settings.unique_tokens)
    return corpus


def _contents(mix: Mix) -> tuple[list[str], list[Tokens], list[Fraction]]:
    return mix.names, mix.sources, mix.shares
