"""This process's part of each batch."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from sweep_tool.trainers.llama.data import Mix
from sweep_tool.trainers.llama.engine import Batch
from sweep_tool.trainers.llama.settings import Settings
from sweep_tool.trainers.protocol import refuse


def read_batch(settings: Settings, data: Mix, start: int, count: int, own: Sequence[int] | None = None) -> Batch:
    """Read `count` windows, and refuse any token that is outside the vocabulary. With `own`, other rows stay zero."""
    rows = list(range(count) if own is None else own)
    batch = np.zeros((count, settings.seq_len + 1), np.int64)
    batch[rows] = data.batch(start + row for row in rows)
    if batch.max() >= settings.data.vocab_size:
        refuse(f"the data hold token {batch.max()}, but vocab_size is {settings.data.vocab_size}; check it and dtype")
    return batch


def training_batches(settings: Settings, data: Mix, done: int, own: Sequence[int]) -> Iterator[Batch]:
    """Yield the batch of each step after `done`. Files are read one step ahead, while the device works."""

    def read(step: int) -> Batch:
        return read_batch(settings, data, step * settings.batch_size, settings.batch_size, own)

    if settings.data.kind == "stdlib":  # it is in memory
        yield from map(read, range(done, settings.steps))
        return
    with ThreadPoolExecutor(1) as reader:
        ahead = reader.submit(read, done)
        for step in range(done + 1, settings.steps):
            batch, ahead = ahead.result(), reader.submit(read, step)
            yield batch
        yield ahead.result()
