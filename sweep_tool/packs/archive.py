"""A pack as a .tar.gz file. Reading one trusts nothing in it."""

import gzip
import tarfile
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from sweep_tool.errors import Origin, SweepError
from sweep_tool.packs.format import MAX_FILE, MAX_FILES, MAX_TOTAL, PLAIN_PATH, PackedFile

_BLOCK = tarfile.BLOCKSIZE
_REST_OF_A_HEADER = (tarfile.REGTYPE + bytes(100) + tarfile.POSIX_MAGIC).ljust(_BLOCK - 156, b"\0")
_SUM_OF_THE_REST = sum(b" " * 8 + _REST_OF_A_HEADER)
_CHUNK = 1 << 20  # bytes
_LONGEST_NAME = 1000
REMEDY = "ask for one that `sweep pack` wrote"
_LIMITS = f"{MAX_FILE >> 20} MB for one file, {MAX_TOTAL >> 30} GB in all, and {MAX_FILES:,} files"


def write_archive(path: Path, top: str, files: Iterable[PackedFile]) -> None:
    """Write the files under one top folder."""
    now, waiting = int(time.time()), bytearray()
    with path.open("wb") as file, gzip.GzipFile("", "wb", compresslevel=1, fileobj=file) as compressed:
        for count, (name, content, is_executable) in enumerate(files, 1):
            waiting += _header(f"{top}/{name}", len(content), 0o755 if is_executable else 0o644, now)
            waiting += content + bytes(-len(content) % _BLOCK)
            if len(waiting) > _CHUNK or count > MAX_FILES:
                compressed.write(waiting)
                waiting.clear()
                if len(content) > MAX_FILE or count > MAX_FILES or compressed.tell() > MAX_TOTAL - 3 * _CHUNK:
                    raise SweepError(f"{name} takes the study past a pack's limits: {_LIMITS}; shorten its logs")
        compressed.write(waiting + bytes(2 * _BLOCK))


def _header(name: str, size: int, mode: int, modified: int) -> bytes:
    """tarfile takes longer to make a header than a run's file takes to read. So it makes only the unusual ones."""
    if len(name) > 100 or not name.isascii():
        member = tarfile.TarInfo(name)
        member.size, member.mode, member.mtime = size, mode, modified
        return member.tobuf()
    # These are POSIX's fields: name, mode, owner, group, size and time. The checksum follows, and counts as spaces.
    start = name.encode().ljust(100, b"\0") + b"%07o\0%07o\0%07o\0%011o\0%011o\0" % (mode, 0, 0, size, modified)
    return start + b"%06o\0 " % (sum(start) + _SUM_OF_THE_REST) + _REST_OF_A_HEADER


class _TooLarge(Exception):
    pass


class _Member(tarfile.TarInfo):
    """tarfile reads an extended header whole, however large it claims to be. This method is its hook for subclasses."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if self.size > MAX_FILE:
            raise _TooLarge
        return super()._proc_member(archive)  # type: ignore[misc]


class _Bounded(gzip.GzipFile):
    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0 or self.tell() + size > MAX_TOTAL:
            raise _TooLarge
        return super().read(size)


def read_archive(path: Path) -> Iterator[PackedFile]:
    """Yield the files, by their names under the top folder. Damage may show only after the last."""
    origin = Origin(str(path))
    try:
        with _Bounded(path) as stream, tarfile.TarFile(fileobj=stream, tarinfo=_Member) as archive:
            yield from _files_in(archive, origin)
            while stream.read(_CHUNK):  # gzip checks the content at its end
                pass
    except _TooLarge:
        raise origin.error(f"is past the limits of a pack, which are {_LIMITS}; ask for a smaller one") from None
    except (gzip.BadGzipFile, tarfile.TarError, zlib.error, EOFError, RecursionError, ValueError) as error:
        raise origin.error(f"is damaged, or is not a .tar.gz file ({error}); copy it again") from None
    except OSError as error:
        raise origin.error(f"cannot be read: {error.strerror}") from None


def _files_in(archive: tarfile.TarFile, origin: Origin) -> Iterator[PackedFile]:
    tops = set()
    for count, member in enumerate(archive, 1):
        if member.size > MAX_FILE or count > MAX_FILES:
            raise _TooLarge
        name = member.name.removeprefix("./")
        if member.isdir() and name == ".":
            continue
        if member.issparse() or not (member.isfile() or member.isdir()):
            kind = "a link" if member.issym() or member.islnk() else "not a plain file"
            raise origin.error(f"{name!r} is {kind}, which no pack holds; {REMEDY}")
        if len(name) > _LONGEST_NAME or not PLAIN_PATH.fullmatch(name):
            raise origin.error(f"{name!r} is hidden, too long, or leads out of the pack; {REMEDY}")
        top, _, inner = name.partition("/")
        tops.add(top)
        if len(tops) > 1:
            raise origin.error("is not a pack, which has one top folder; `sweep pack` writes one")
        if file := archive.extractfile(member):
            yield PackedFile(inner, file.read(), bool(member.mode & 0o100))
