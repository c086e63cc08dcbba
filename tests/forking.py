"""Runs the command in a fork of a process that has done its imports, which would otherwise be most of a test's time."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from sweep_tool.cli.main import main

_IMPORTS = ["pytest", "sweep_tool.api", "sweep_tool.cli.launching", "sweep_tool.cli.laws", "submitit"]
_IMPORTS += ["sweep_tool.cli.live", "sweep_tool.spec.defaults_lists", "sweep_tool.target.strategy"]
_IMPORTS += ["scipy.special"]
_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(_IMPORTS)


def _read_by_python_at_its_start():
    return {name: value for name, value in os.environ.items() if name.startswith(("PYTHON", "LANG", "LC_", "TZ"))}


_AT_FIRST = _read_by_python_at_its_start()


def can_fork():
    """Say whether a fork would be like a new interpreter. With another PYTHONPATH, say, it would run the wrong code."""
    return _read_by_python_at_its_start() == _AT_FIRST


def _command(words, cwd, env, streams):
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["sweep", *words]
    main()


def run_forked(words, cwd, seconds):
    with tempfile.TemporaryDirectory() as folder:
        stdout, stderr = Path(folder, "stdout"), Path(folder, "stderr")
        stdout.touch()
        stderr.touch()
        process = _SERVER.Process(target=_command, args=(words, cwd, dict(os.environ), (os.devnull, stdout, stderr)))
        process.start()
        process.join(seconds)
        if process.is_alive():
            process.kill()
            raise subprocess.TimeoutExpired(words, seconds)
        return subprocess.CompletedProcess(words, process.exitcode, stdout.read_text(), stderr.read_text())
