"""Documents to flat token files."""

import gzip
import importlib.util
import io
import json
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sweep_tool.errors import SweepError

_PIECE = 1 << 14  # characters of a text file that are tokenized, and held out, together
_BATCH = 1 << 21  # characters given to the tokenizer at once, which spreads them over the cores

Piece = tuple[str, bool]  # text, and whether it ends a document


@dataclass(frozen=True)
class Job:
    sources: tuple[str, ...]
    output: Path
    max_tokens: float | None
    tokenizer: str
    field: str
    config: str | None
    split: str
    val_share: float


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as raw:
        encoding = "utf-16" if raw.peek(2)[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        try:
            yield from enumerate(io.TextIOWrapper(raw, encoding), 1)
        except UnicodeDecodeError:
            raise SweepError(f"{path} is not UTF-8 or UTF-16 text; convert it") from None


def _text(path: Path) -> Iterator[Piece]:
    held = ""
    for _, line in _lines(path):
        if len(held) > _PIECE and line[0].strip():  # a line that starts with a word starts a token
            yield held, False
            held = ""
        held += line
    yield held, True


def _json_lines(path: Path) -> Iterator[Any]:
    for number, line in _lines(path):
        try:
            if line.strip():
                yield json.loads(line)
        except ValueError as error:
            raise SweepError(f"{path}:{number}: is not valid JSON: {error}") from None


def _rows(source: str, job: Job) -> Iterable[Any]:
    if os.path.isfile(source) and source.endswith(".parquet"):
        from pyarrow.parquet import ParquetFile

        file = ParquetFile(source)
        columns = [job.field] if job.field in file.schema_arrow.names else None
        return (row for batch in file.iter_batches(1024, columns=columns) for row in batch.to_pylist())
    if os.path.isfile(source):
        return _json_lines(Path(source))
    import datasets

    if Path(source, "dataset_info.json").exists() or Path(source, "dataset_dict.json").exists():
        saved = datasets.load_from_disk(source)
        return saved[job.split] if isinstance(saved, dict) else saved
    return datasets.load_dataset(source, job.config, split=job.split, streaming=True)


def _pieces(job: Job) -> Iterator[Piece]:
    for source in job.sources:
        try:
            if os.path.isfile(source) and not source.removesuffix(".gz").endswith(
                (".jsonl", ".json", ".ndjson", ".parquet")
            ):
                yield from _text(Path(source))
                continue
            for number, row in enumerate(_rows(source, job), 1):
                if not isinstance(row, dict) or not isinstance(row.get(job.field), str):
                    has = f" (it has {', '.join(row)})" if isinstance(row, dict) else ""
                    raise SweepError(f"{source}: record {number} has no text under '{job.field}'{has}; set --field")
                yield row[job.field], True
        except (OSError, ValueError, EOFError, KeyError) as error:
            raise SweepError(f"{source} cannot be read as a file or a dataset: {error}") from None


def _batches(pieces: Iterator[Piece]) -> Iterator[list[Piece]]:
    batch, size = [], 0
    for text, ends in pieces:
        batch.append((text.encode(errors="replace").decode(), ends))  # JSON can hold half of a surrogate pair
        size += len(text) + 16
        if size > _BATCH:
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
    return tokenizer


def prepare_tokens(job: Job, progress: Callable[[int, float], None]) -> dict[str, int]:
    """The output folder appears complete or not at all. Returns the tokens in each file."""
    if job.output.exists():
        raise SweepError(f"{job.output} exists; runs may have trained on it, so choose a new folder")
    for source in job.sources:
        if not os.path.exists(source) and Path(source).suffix in (".txt", ".jsonl", ".json", ".gz", ".parquet"):
            raise SweepError(f"{source}: no such file")
    tokenizer = _load_tokenizer(job.tokenizer)
    draft = job.output.with_name(f".{job.output.name}.{os.getpid()}.partial")
    try:
        draft.mkdir(parents=True)
        counts = _write(job, tokenizer, draft, progress)
        draft.rename(job.output)
    except OSError as error:
        raise SweepError(f"cannot write {job.output}: {error.strerror}") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return counts


def _write(job: Job, tokenizer: Any, folder: Path, progress: Callable[[int, float], None]) -> dict[str, int]:
    dtype = "uint16" if len(tokenizer) <= 1 << 16 else "uint32"
    counts, start, backend = {"train": 0, "val": 0}, time.monotonic(), tokenizer.backend_tokenizer
    backend.no_truncation()
    backend.no_padding()
    batches = _batches(_pieces(job))
    with (
        (folder / "train.bin").open("wb") as train,
        (folder / "val.bin").open("wb") as val,
        ThreadPoolExecutor(1) as reader,
    ):
        ahead = reader.submit(next, batches, None)  # read the next batch while this one is tokenized
        while batch := ahead.result():
            ahead = reader.submit(next, batches, None)
            for (text, ends), encoded in zip(
                batch, backend.encode_batch_fast([text for text, _ in batch], add_special_tokens=False), strict=True
            ):
                tokens = np.array(encoded.ids + [tokenizer.eos_token_id] * (ends and bool(text)), dtype)
                held_out = counts["val"] < job.val_share * sum(counts.values())
                (val if held_out else train).write(tokens.tobytes())
                counts["val" if held_out else "train"] += len(tokens)
                if job.max_tokens and counts["train"] >= job.max_tokens and counts["val"]:
                    break
            else:
                progress(sum(counts.values()), time.monotonic() - start)
                continue
            break
    if not all(counts.values()):
        raise SweepError("there is too little text to hold some out; give at least two documents")
    place = {name: json.dumps(str((job.output / f"{name}.bin").absolute())) for name in counts}
    (folder / "data.yaml").write_text(
        f"# {counts['train']:,} tokens of {json.dumps(job.tokenizer)}\n"
        f"kind: tokens\ntrain: {place['train']}\nval: {place['val']}\n"
        f"dtype: {dtype}\nvocab_size: {-(-len(tokenizer) // 64) * 64}  # {len(tokenizer)}, padded for speed\n"
    )
    return counts
