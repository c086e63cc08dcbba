"""Naming the way in which a trainer's output is read. It is no part of a run's id, so sweeps may differ in it."""

from functools import cache

from sweep_tool.store.names import short_hash
from sweep_tool.sweepfile.schema.trainer import Trainer


def sources_of(trainer: Trainer) -> str:
    """Return a hash of everything that decides which metrics a finished run's logs give, and whether it diverged."""
    sources = trainer.metrics
    later = (sources.csv, tuple(sources.summary.items()))  # left out if unused, so that stored hashes still match
    return _hash(
        tuple(sources.patterns),
        sources.dicts,
        sources.tensorboard,
        sources.wandb,
        tuple(sorted(sources.rename.items())),
        tuple(sources.every.items()),
        trainer.diverged.pattern if trainer.diverged else None,
        *(later if any(later) else ()),
        *([sources.history] if sources.history else ()),
    )


_hash = cache(short_hash)  # a large sweep asks for each of its runs
