"""Running a command on a real terminal."""

import fcntl
import os
import pty
import struct
import subprocess
import termios
from contextlib import suppress

from conftest import SWEEP


def in_terminal(project, *words, columns=100, typed="", env=None):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 40, columns, 0, 0))
    variables = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "NO_COLOR")}
    process = subprocess.Popen(
        [*SWEEP, *words], stdin=theirs, stdout=theirs, stderr=theirs, env=variables | {"TERM": "xterm"} | (env or {})
    )
    os.close(theirs)
    os.write(ours, typed.encode())
    shown = b""
    with suppress(OSError):  # how a terminal says that its other end has closed
        while data := os.read(ours, 4096):
            shown += data
    os.close(ours)
    assert process.wait() == 0, shown.decode()
    return shown.decode()
