"""Questions to git about a project, which need not be a repository."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path


def git(root: Path, *words: str) -> str:
    """Return what a git command prints, or nothing if it fails."""
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(["git", *words], cwd=root, capture_output=True, check=True, timeout=60)
        return os.fsdecode(done.stdout)
    return ""
