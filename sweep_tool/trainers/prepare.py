"""Tokenizing documents into the flat files that the Llama trainers read."""

import importlib.util
import json
import math
import os
import shutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sweep_tool.errors import SweepError
from sweep_tool.trainers.documents import Piece, read_pieces

DESCRIPTION = "data.yaml"  # beside the token files
_BATCH_SIZE = 1 << 21  # characters given to the tokenizer at once, which spreads them over the cores
_PIECE_OVERHEAD = 16  # added to each piece's length, so that a batch of very short ones fills up too
_VOCABULARY_MULTIPLE = 64  # GPUs multiply matrices of such sizes faster

Progress = Callable[[int, float], None]  # is told the tokens written so far, and the seconds that they took


@dataclass(frozen=True)
class Job:
    """The options of `sweep data prepare`."""

    sources: tuple[str, ...]  # files, folders, or names of Hugging Face datasets
    output: Path
    max_tokens: float | None  # for training
    tokenizer: str
    field: str  # where a record holds its text
    config: str | None  # of a dataset
    split: str  # of a dataset
    val_share: float


def _batches(job: Job) -> Iterator[list[Piece]]:
    batch, size = [], 0
    for source in job.sources:
        for piece in read_pieces(source, field=job.field, config=job.config, split=job.split):
            valid_text = piece.text.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair
            batch.append(Piece(valid_text, piece.ends_document))
            size += len(piece.text) + _PIECE_OVERHEAD
            if size > _BATCH_SIZE:
                yield batch
                batch, size = [], 0
    yield batch


def _load_tokenizer(name: str) -> Any:
    if not (importlib.util.find_spec("transformers") and importlib.util.find_spec("datasets")):
        raise SweepError("preparing data needs the extra 'hf': pip install transformers datasets")
    from transformers import AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError) as error:
        raise SweepError(f"--tokenizer: cannot load {name}: {str(error).splitlines()[0]}") from None
    if tokenizer.eos_token_id is None or not tokenizer.is_fast:
        raise SweepError(f"--tokenizer: {name} is not a fast tokenizer with an end-of-text token; choose another")
    tokenizer.backend_tokenizer.no_truncation()
    tokenizer.backend_tokenizer.no_padding()
    return tokenizer


def prepare_tokens(job: Job, progress: Progress) -> dict[str, int]:
    """Write the output folder, which appears complete or not at all. Return the token counts of `train` and `val`."""
    if job.output.exists():
        raise SweepError(f"{job.output} exists; runs may have trained on it, so choose a new folder")
    for source in job.sources:
        if not os.path.exists(source) and Path(source).suffix in (".txt", ".jsonl", ".json", ".gz", ".parquet"):
            raise SweepError(f"{source}: no such file")
    tokenizer = _load_tokenizer(job.tokenizer)
    draft = job.output.with_name(f".{job.output.name}.{os.getpid()}.partial")
    try:
        draft.mkdir(parents=True)
        counts = _write_tokens(job, tokenizer, draft, progress)
        if not all(counts.values()):
            raise SweepError("there is too little text to hold some out; give at least two documents")
        (draft / DESCRIPTION).write_text(_data_yaml(job, tokenizer, counts["train"]))
        draft.rename(job.output)
    except OSError as error:
        raise SweepError(f"cannot write {job.output}: {error.strerror}") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return counts


def _dtype(tokenizer: Any) -> str:
    return "uint16" if len(tokenizer) <= 1 << 16 else "uint32"


def _tokenize(batch: list[Piece], tokenizer: Any) -> Iterator[list[int]]:
    """Yield each piece's tokens, with an end-of-text token after every document that is not empty."""
    texts = [piece.text for piece in batch]
    encodings = tokenizer.backend_tokenizer.encode_batch_fast(texts, add_special_tokens=False)
    end_of_text = tokenizer.eos_token_id
    for piece, encoding in zip(batch, encodings, strict=True):
        if piece.ends_document and piece.text:
            yield [*encoding.ids, end_of_text]
        else:
            yield encoding.ids


def _write_tokens(job: Job, tokenizer: Any, folder: Path, progress: Progress) -> dict[str, int]:
    """Write train.bin and val.bin. A piece is held out whenever validation has less than its share so far."""
    dtype = _dtype(tokenizer)
    counts = {"train": 0, "val": 0}
    start = time.monotonic()
    batches = _batches(job)
    with (
        (folder / "train.bin").open("wb") as train,
        (folder / "val.bin").open("wb") as val,
        ThreadPoolExecutor(1) as reader,
    ):
        files = {"train": train, "val": val}
        ahead = reader.submit(next, batches, None)
        while batch := ahead.result():
            ahead = reader.submit(next, batches, None)  # read the next batch while this one is tokenized
            for tokens in _tokenize(batch, tokenizer):
                part = "val" if counts["val"] < job.val_share * sum(counts.values()) else "train"
                files[part].write(np.array(tokens, dtype).tobytes())
                counts[part] += len(tokens)
                if job.max_tokens and counts["train"] >= job.max_tokens and counts["val"]:
                    return counts
            progress(sum(counts.values()), time.monotonic() - start)
    return counts


def _data_yaml(job: Job, tokenizer: Any, train_tokens: int) -> str:
    """Describe the token files, in the form of a file of conf/data/."""
    output = job.output.absolute()
    padded_size = math.ceil(len(tokenizer) / _VOCABULARY_MULTIPLE) * _VOCABULARY_MULTIPLE
    return (
        f"# {train_tokens:,} tokens of {json.dumps(job.tokenizer)}\n"
        "kind: tokens\n"
        f"train: {json.dumps(str(output / 'train.bin'))}\n"
        f"val: {json.dumps(str(output / 'val.bin'))}\n"
        f"dtype: {_dtype(tokenizer)}\n"
        f"vocab_size: {padded_size}  # {len(tokenizer)}, padded for speed\n"
    )
