"""`sweep unpack`: adding a packed study to a project, or restoring its project in an empty folder."""

import filecmp
import os
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sweep_tool.errors import SweepError
from sweep_tool.packs.archive import read_archive
from sweep_tool.packs.checking import check_pack
from sweep_tool.packs.format import PROJECT, STORE, Header
from sweep_tool.packs.merging import Fate, merge
from sweep_tool.run.attempt.processes import is_alive, process_id
from sweep_tool.spec.project import MARKS, find_root, store_path
from sweep_tool.store.cache import IndexedStore
from sweep_tool.store.fingerprints import fingerprint
from sweep_tool.store.store import Store

_DRAFT = ".unpacking-"  # a folder in the store, named for its process


@dataclass(frozen=True, kw_only=True)
class Unpacked:
    file: Path  # the sweep file
    overrides: list[str]
    fates: Counter[Fate]
    written: list[str]  # the project's files that it lacked
    kept: list[str]  # those of its own files that differ from the pack's


def unpack(archive: Path, folder: Path) -> Unpacked:
    """`folder` is where the user is."""
    header, names = check_pack(archive)
    root = _root_for(folder.resolve(), archive, header)
    store = IndexedStore(store_path(root), header.sweep)
    # A project that has the sweep file has all that it needs, in its own version.
    has_sweep = os.path.lexists(root / header.file)
    lacking = [] if has_sweep else [name for name in names if not os.path.lexists(root / name)]
    lacking.sort(key=lambda name: name == header.file)  # it goes last, so that an interrupted unpack goes on
    for name in lacking:
        _check_place(name, root, store, archive)
    if find_root((root / header.file).parent) != root:
        (root / "conf").mkdir()  # by which a project is known
    store.create()
    with _extracted(archive, store) as draft:
        fates = merge(Store(draft / STORE), store)
        store.forget()
        own = [name for name in names if (root / name).is_file()]
        kept = [name for name in own if not filecmp.cmp(root / name, draft / PROJECT / name, shallow=False)]
        new_folders = {parent for name in lacking for parent in Path(name).parents if not (root / parent).exists()}
        for found in filter(None, (fingerprint(draft / PROJECT / each) for each in new_folders)):
            store.note_partial_data(found)  # so that data which stayed behind is not taken for an edit
        for name in lacking:
            _add_file(draft / PROJECT / name, root / name)
    return Unpacked(file=root / header.file, overrides=header.overrides, fates=fates, written=lacking, kept=kept)


def _root_for(folder: Path, archive: Path, header: Header) -> Path:
    """An empty folder becomes a project of its own, even if it lies in another."""
    if all(path.samefile(archive) for path in folder.iterdir() if path.exists()):
        return folder
    root = find_root(folder)
    # Without conf/ or .git, a project is just the folder of its sweep file, such as sweeps/.
    below = [each for each in folder.iterdir() if os.path.isfile(each / header.file) and find_root(each) == each]
    is_unmarked = not any(os.path.exists(root / name) for name in (header.file, *MARKS))
    return below[0] if is_unmarked and len(below) == 1 else root


def _check_place(name: str, root: Path, store: Store, archive: Path) -> None:
    place = (root / name).resolve()
    if not place.is_relative_to(root) or place.is_relative_to(store.path):
        raise SweepError(f"{archive}: its file {name!r} would be written to {place}; unpack it in an empty folder")
    if blocking := next((each for each in place.parents if each.is_file()), None):
        raise SweepError(f"{archive}: its file {name!r} needs {blocking} to be a folder; unpack it in an empty folder")


@contextmanager
def _extracted(archive: Path, store: Store) -> Iterator[Path]:
    """Extract the pack inside the store, from where its folders can be renamed into place."""
    for left in store.path.glob(f"{_DRAFT}*"):
        if is_alive(left.name.removeprefix(_DRAFT)) is False:
            shutil.rmtree(left, ignore_errors=True)
    draft = store.path / f"{_DRAFT}{process_id()}"
    try:
        for name, content, is_executable in read_archive(archive):
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).touch(0o777 if is_executable and name.startswith(f"{PROJECT}/") else 0o666)
            (draft / name).write_bytes(content)
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _add_file(source: Path, destination: Path) -> None:
    """Write it whole or not at all. The store may be on another file system than the project."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    copy = destination.with_name(f".{destination.name}.unpacking")
    copy.unlink(missing_ok=True)
    shutil.copy(source, copy)
    if not os.path.lexists(destination):
        copy.rename(destination)
    copy.unlink(missing_ok=True)
