"""Bytes read from a cold token file for a step of the C4 sweep, against the bytes that the step needs. Linux only."""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from sweep_tool.trainers.llama.data import Mix
from sweep_tool.trainers.llama.token_file import TokenFile

SEQUENCES, SEQ_LEN, MEGABYTES = 512, 512, 1024

with tempfile.TemporaryDirectory(dir=Path.home()) as folder:  # /tmp may be in memory
    path = f"{folder}/tokens.bin"
    with open(path, "wb") as file:
        megabyte = np.random.default_rng(0).bytes(1 << 20)
        file.writelines(megabyte for _ in range(MEGABYTES))
        os.fsync(file.fileno())
    for title, open_tokens in {"a memory map": np.memmap, "ours": TokenFile}.items():
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        data = Mix([path], [open_tokens(path, "uint16")], [1], SEQ_LEN, seed=0)
        before, began = psutil.Process().io_counters().read_bytes, time.perf_counter()
        needed = data.batch(range(SEQUENCES)).size * 2
        seconds, read = time.perf_counter() - began, psutil.Process().io_counters().read_bytes - before
        print(f"{title}: {read / 1e6:.1f} MB in {seconds:.3f} s, {read / needed:.1f}x the bytes needed")
        del data
