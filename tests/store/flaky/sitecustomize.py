"""Makes calls on the store fail, as a network file system's do, in sweep's own processes.

$FLAKY holds JSON: the `store`, the `calls` to break, a `pattern` for their paths, the `errno`, the `share` of such
calls that fail, and a `log` in which each failure is noted. The first such call always fails, since chance alone might
spare every call of a rare kind.
"""

import json
import os
import random
import re
import sys

AUDITED = {
    "open",
    "os.listdir",
    "os.scandir",
    "os.link",
    "os.rename",
    "os.utime",
    "os.mkdir",
    "os.remove",
    "os.symlink",
}


def install(store, calls, pattern, errno, share, log):
    chance = random.Random(os.getpid())
    notes = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def strike(call, *paths):
        for path in paths:
            path = os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else ""
            if not (call in calls and path.startswith(store) and re.search(pattern, path)):
                continue
            if chance.random() < share or os.fstat(notes).st_size == 0:
                os.write(notes, f"{call} {path}\n".encode())
                raise OSError(errno, os.strerror(errno), path)

    def stat(path, *words, real=os.stat, **options):
        strike("os.stat", path)
        return real(path, *words, **options)

    os.stat = stat
    sys.addaudithook(lambda event, words: strike(event, *words[:2]) if event in AUDITED else None)


# submitit's own files and Python's imports are not sweep's to mend, so only its workers and commands are struck.
if "FLAKY" in os.environ and {"submitit.core._submit", "sweep_tool"} & set(sys.orig_argv):
    install(**json.loads(os.environ["FLAKY"]))
