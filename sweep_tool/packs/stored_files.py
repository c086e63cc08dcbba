"""The store's files that go into a pack: runs' records, launches, choices, and the code that trained."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from zlib import crc32

from sweep_tool.errors import SweepError
from sweep_tool.packs.format import ALLOWED, CODE, IN_AN_ATTEMPT, MAX_FILE, PLAIN_PATH, STORE, PackedFile
from sweep_tool.packs.scrubbing import Scrubber
from sweep_tool.packs.study import Study
from sweep_tool.store.files import encode, files_under, names_in
from sweep_tool.store.launches import Entry, Launch, Wish, batch_text
from sweep_tool.store.receipts import ROOT, Receipt
from sweep_tool.store.runs import RunRecord

_SEARCH_PATHS = re.compile(rb"\nexport '?(?:\w*PATH|PWD|VIRTUAL_ENV|CONDA_PREFIX|\w+_HOME|HF_\w+_CACHE)=.*")
_LONGEST_LOG = 100 << 20  # bytes
_CUT = b"\n[sweep pack left out the middle of this log]\n"


class StoredFiles:
    def __init__(self, study: Study, scrubber: Scrubber, is_wanted_source: Callable[[Path], bool]) -> None:
        self.study, self.store, self.scrubber, self.is_wanted_source = study, study.store, scrubber, is_wanted_source

    def files(self) -> Iterator[PackedFile]:
        for name, content in self._contents():
            yield PackedFile(f"{STORE}/{name}", content)

    def _contents(self) -> Iterator[tuple[str, bytes]]:
        study = self.study
        for name, receipt in study.receipts.items():
            yield f"receipts/{name}.json", self._receipt(receipt)
        for launch in study.launches:
            yield from self._of_launch(launch)
        for snapshot in sorted({launch.manifest.snapshot for launch in study.launches}):
            yield from self._of_snapshot(snapshot)
        for sweep in sorted({plan.sweep.name for plan in study.plans}):
            yield from self._of_sweep(sweep)
        for id, trained_as in study.set_aside.items():
            yield f"set-aside/{trained_as}.{id}", b""
        for id, record in study.runs.items():
            yield from self._of_run(id, record)

    def _receipt(self, receipt: Receipt) -> bytes:
        """A value is compared with the sweep file's, so one that would be changed is left out."""
        values = {key: value for key, value in receipt.values.items() if self.scrubber.scrub_json(value) == value}
        portable = replace(
            receipt,
            root=ROOT,
            project_marks=[],
            values=values,
            programs=self._by_packed_names(receipt.programs),
            meanings=self._by_packed_names(receipt.meanings),
            settings=self._by_packed_names(receipt.settings),
        )
        return self.scrubber.scrub(encode(portable).encode())

    def _by_packed_names(self, digests: dict[str, str]) -> dict[str, str]:
        return {self.study.through_a_link(Path(name)) or name: digest for name, digest in digests.items()}

    def _of_launch(self, launch: Launch) -> Iterator[tuple[str, bytes]]:
        folder, manifest = launch.path.relative_to(self.store.path), launch.manifest
        portable = replace(
            manifest,
            overrides=[] if launch.id in self.study.borrowed else portable_overrides(manifest.overrides),
            executor={"kind": manifest.executor_kind},
            locations={name: f"${{{name}}}" for name in manifest.locations},
            snapshot=_packed_name(manifest.snapshot),
            launcher="",
            user=None,
            project_marks=[],
            devices=[],
        )
        yield f"{folder}/manifest.json", self.scrubber.scrub(encode(portable).encode())
        if launch.id in self.study.borrowed:
            yield from self._of_shared_runs(launch, folder)
            return
        yield f"{folder}/sweep-files.json", self.scrubber.scrub(encode(launch.sweep_files()).encode())
        for name in launch.batch_names():
            yield f"{folder}/{name}", self._batch(launch.path / name)

    def _of_shared_runs(self, launch: Launch, folder: Path) -> Iterator[tuple[str, bytes]]:
        """Yield one batch with only the runs that this study shares with another sweep's launch.

        Its name is one that no launch uses, so a later pack of that sweep can still add the real batches.
        """
        entries = [entry for entry in launch.entries() if entry.id in self.study.runs]
        wanted = launch.wanted()
        wants = (wanted[entry.id] for entry in entries if entry.id in wanted)
        wishes = {want.id: Wish(want.shape, want.retry) for want in wants}
        portable = [Entry(**self.scrubber.scrub_json(asdict(entry))) for entry in entries]
        content = batch_text(portable, wishes).encode()
        yield f"{folder}/batch-{crc32(content):010}.jsonl", content

    def _batch(self, path: Path) -> bytes:
        """Scrubbing moves the entries, so the batch is written anew. What is damaged in it is left out."""
        head, *lines = self.scrubber.scrub(path.read_bytes()).split(b"\n")
        entries = [Entry(**json.loads(line)) for line in lines if _is_json(line)]
        ids = {entry.id for entry in entries}
        wishes = json.loads(head) if _is_json(head) else []
        return batch_text(entries, {id: Wish(shape, retry) for id, shape, retry, _ in wishes if id in ids}).encode()

    def _of_snapshot(self, snapshot: str) -> Iterator[tuple[str, bytes]]:
        frozen = self.store.frozen(snapshot)
        for name in frozen.copied():
            if PLAIN_PATH.fullmatch(name) and self.is_wanted_source(Path(name)):
                content = self.scrubber.without_secrets((frozen.path / name).read_bytes(), name)
                yield f"{_packed_name(snapshot)}/{name}", self.scrubber.without_places(content)

    def _of_sweep(self, sweep: str) -> Iterator[tuple[str, bytes]]:
        folder = self.store.sweep_folder(sweep)
        inner = folder.relative_to(self.store.path)
        for name, text in self.store.choices(sweep).read().items():  # they have only the sweep file's own values
            yield f"{inner}/{name}", text.encode()
        for name in names_in(folder / "accepted"):
            if _is_json(content := (folder / "accepted" / name).read_bytes()):
                yield f"{inner}/accepted/{name}", self.scrubber.scrub(content)
        for name in names_in(folder / "descendants"):
            yield f"{inner}/descendants/{name}", b""

    def _of_run(self, id: str, record: RunRecord) -> Iterator[tuple[str, bytes]]:
        """Paths are text here, since making a Path for each of 100,000 files is slow."""
        top = f"{self.store.path}/"
        inside = os.listdir(top + id)
        names = [f"{id}/result.json"] if "result.json" in inside else []
        for attempt in (f"{id}/attempt-{number}" for number in range(1, record.attempts + 1)):
            with suppress(FileNotFoundError):
                names += [f"{attempt}/{name}" for name in os.listdir(top + attempt) if IN_AN_ATTEMPT.fullmatch(name)]
        if "readings" in inside:
            readings = (str(path).removeprefix(top) for path in files_under(Path(top, id, "readings")))
            names += [name for name in readings if ALLOWED.fullmatch(f"{STORE}/{name}")]
        for name in names:
            content = _read(top + name)
            if name.endswith("/command.sh"):
                content = _SEARCH_PATHS.sub(b"", content)
            elif name.endswith(("/claim.json", "/end.json", "/result.json")) and not _is_json(content):
                continue  # the run's other records stand in for a damaged one
            yield name, self.scrubber.scrub(content) if content else content


def portable_overrides(overrides: list[str]) -> list[str]:
    """Leave out those that say where things are here, or whom to tell."""
    return [word for word in overrides if not re.match(r"[+~]*(paths|notify|executor)[.=]", word)]


def _packed_name(snapshot: str) -> str:
    """It must differ from any that a launch could use, or someone else's files would lie among the code that runs."""
    return f"{CODE}/{Path(snapshot).parts[1]}"


@lru_cache(maxsize=2)  # a run has its ending twice
def _is_json(content: bytes) -> bool:
    with suppress(ValueError):
        return json.loads(content) is not None
    return False


def _read(path: str) -> bytes:
    """Read a file. Of a huge log, read only the start and the end."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        size = os.lseek(descriptor, 0, os.SEEK_END)
        if size > _LONGEST_LOG and path.endswith(".log"):
            start, end = (os.pread(descriptor, _LONGEST_LOG // 2, at) for at in (0, size - _LONGEST_LOG // 2))
            return start.rpartition(b"\n")[0] + _CUT + end.partition(b"\n")[2]
        if size > MAX_FILE:
            raise SweepError(f"{path} is larger than a pack's limit of {MAX_FILE >> 20} MB for one file; move it away")
        return os.pread(descriptor, size, 0) if size else b""
    finally:
        os.close(descriptor)
