"""Where things are: the project root, its store and the packaged files."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries conf/ and sweeps/ inside the package; in a checkout they lie beside it.
PACKAGED = _PACKAGE / "packaged" if (_PACKAGE / "packaged").is_dir() else _PACKAGE.parent


def find_root(folder: Path) -> Path:
    """Return the nearest folder at or above this one that looks like a project, or else the folder itself."""
    folder = folder.resolve()
    for candidate in (folder, *folder.parents):
        if any((candidate / name).exists() for name in ("conf", "pyproject.toml", ".git")):
            return candidate
    return folder


def store_path(root: Path) -> Path:
    return Path(os.environ.get("SWEEP_STORE") or root / "runs").expanduser().resolve()
