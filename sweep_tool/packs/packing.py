"""`sweep pack`: a study as one file."""

import multiprocessing
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sweep_tool.errors import SweepError
from sweep_tool.packs.archive import write_archive
from sweep_tool.packs.documents import read_documents, readme, write_documents
from sweep_tool.packs.format import FORMAT, HEADER, PLAIN_PATH, Header, PackedFile
from sweep_tool.packs.project_files import NAMES_A_FOLDER, ProjectFiles
from sweep_tool.packs.stored_files import StoredFiles, portable_overrides
from sweep_tool.packs.study import Study, gather, scrubber_for
from sweep_tool.status.opening import Query, open_results
from sweep_tool.status.view import View
from sweep_tool.store.files import encode, folder_name
from sweep_tool.text import write_whole
from sweep_tool.version import __version__


@dataclass(frozen=True)
class Packed:
    runs: int
    notes: list[str]


def pack(query: Query, output: Path) -> Packed:
    if not output.name.lower().endswith((".tar.gz", ".tgz")):
        raise SweepError(f"{output}: the name must end in .tar.gz")
    view = open_results(query)
    if not PLAIN_PATH.fullmatch(view.sweep.relative_path):
        raise SweepError(f"{query.file}: a pack holds no hidden file or folder; move it to a visible one")
    with tempfile.TemporaryDirectory() as folder, _writing_documents(view, Path(folder)) as wait_for_documents:
        study = gather(view)
        scrubber = scrubber_for(study)
        typed = portable_overrides(list(query.overrides))
        overrides = [os.fsdecode(scrubber.without_secrets(os.fsencode(word))) for word in typed]
        header = Header(FORMAT, view.name, view.sweep.relative_path, overrides, __version__)
        project = ProjectFiles(study, scrubber)

        def files() -> Iterator[PackedFile]:
            yield PackedFile(HEADER, encode(header).encode())
            yield PackedFile("README.md", readme(header, output).encode(errors="replace"))
            yield from project.files()
            yield from StoredFiles(study, scrubber, project.is_wanted_source).files()
            wait_for_documents()
            yield from read_documents(Path(folder), scrubber)

        write_whole(output, lambda draft: write_archive(draft, folder_name(view.name), files()))
    return Packed(len(study.runs), [*_notes(view, study, overrides), *project.notes()])


def _notes(view: View, study: Study, overrides: list[str]) -> Iterator[str]:
    if study.under_way:
        yield f"{study.under_way:,} of the runs have not ended, and are left out"
    own = {row.id for row in view.rows}
    if unasked := view.left_out - sum(trained_as in own for trained_as in study.set_aside.values()):
        yield (
            f"the pack's table and fit lack {unasked:,} of the runs, which the sweep file no longer asks for; "
            "if you launched with overrides, pack with the same ones"
        )
    for word in overrides:
        if word.partition("=")[2].startswith("/"):
            yield NAMES_A_FOLDER.format(word)


@contextmanager
def _writing_documents(view: View, folder: Path) -> Iterator[Callable[[], None]]:
    """Have another process write them, since they take as long as all the rest. Yield a function that waits for it."""
    process = multiprocessing.get_context("fork").Process(target=write_documents, args=(view, folder))

    def wait() -> None:
        process.join()
        if process.exitcode:
            raise SweepError("the report could not be written; `sweep report` shows why")

    process.start()
    try:
        yield wait
    finally:
        process.kill()
        process.join()
