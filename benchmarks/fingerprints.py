"""How long a launch takes to fingerprint a folder of a million files, and a file of 1 TB."""

import os
import tempfile
import time
from pathlib import Path

from sweep_tool.store.fingerprints import fingerprint

FILES = 1_000_000
LINKS_TO_A_FILE = 50_000  # the files are hard links, to spare the disk. ext4 allows 65,000.


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def fill(top, folders):
    for folder in range(folders):
        (top / f"part-{folder}").mkdir(parents=True)
    for number in range(FILES):
        path = f"{top}/part-{number % folders}/sample-{number:07}.jpg"
        if number % LINKS_TO_A_FILE == 0:
            Path(original := path).write_bytes(os.urandom(100_000))
        else:
            os.link(original, path)


def main():
    for folders in (1, 1000):
        with tempfile.TemporaryDirectory() as name:
            top = Path(name)
            fill(top, folders)
            ours, listing = seconds(lambda top=top: fingerprint(top)), seconds(lambda top=top: list(os.walk(top)))
            print(f"{FILES:,} files in {folders:,} folders: {ours:.2f} s, {ours / listing:.1f}x the time of os.walk")
    with tempfile.NamedTemporaryFile() as file:
        file.truncate(10**12)  # it is sparse
        print(f"a file of 1 TB: {seconds(lambda: fingerprint(Path(file.name))):.3f} s")


if __name__ == "__main__":
    main()
