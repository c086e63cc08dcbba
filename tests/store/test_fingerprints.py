"""A fingerprint of data changes with the data, and not with its place."""

import os
import shutil

import pytest

from sweep_tool.store.fingerprints import fingerprint


@pytest.fixture
def data(tmp_path):
    for number in range(300):
        path = tmp_path / "data" / f"shard-{number % 7}" / f"{number}.bin"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(number.to_bytes(2) * 1000)
    return tmp_path / "data"


def test_a_copy_with_other_times_and_caches_is_the_same(data, tmp_path):
    copy = shutil.copytree(data, tmp_path / "copy", copy_function=shutil.copy)
    for name in ("text_indexmap_5ns.npy", ".DS_Store", "README.md", "prepare.py"):
        (copy / name).touch()
    assert fingerprint(copy) == fingerprint(data)


@pytest.mark.parametrize(
    "edit",
    [
        lambda path: path.write_bytes(b"ab" * 1000),
        lambda path: path.unlink(),
        lambda path: path.rename(path.with_name("other.bin")),
        lambda path: path.with_name("more.bin").touch(),
    ],
    ids=["the same size", "removed", "renamed", "added"],
)
def test_one_file_among_hundreds_is_a_change(data, edit):
    before = fingerprint(data)
    edit(data / "shard-3/150.bin")
    assert fingerprint(data) != before


def test_a_prefix_a_glob_a_loop_and_a_pipe(data):
    names = [data / "shard-3/150", data / "shard-3/1*.bin"]
    before = list(map(fingerprint, names))
    (data / "shard-3/150.bin").write_text("other")
    assert all(old and old != fingerprint(name) for old, name in zip(before, names, strict=True))
    (data / "loop").symlink_to(data)
    os.mkfifo(data / "pipe")
    assert fingerprint(data) and fingerprint(data / "absent") is None
