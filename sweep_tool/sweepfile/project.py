"""Where things are: the project root, its store and the packaged files."""

import os
from pathlib import Path
from typing import NamedTuple

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries conf/ and sweeps/ inside the package; in a checkout they lie beside it.
PACKAGED = _PACKAGE / "packaged" if (_PACKAGE / "packaged").is_dir() else _PACKAGE.parent


class AsLaunched(NamedTuple):
    """A project as a worker plans from it."""

    root: Path  # of its snapshot
    texts: dict[str, str]  # of the sweep's files, by their paths from there

    def text_of(self, path: Path) -> str | None:
        return self.texts.get(os.path.relpath(path, self.root))


def find_root(folder: Path) -> Path:
    """Return the nearest folder at or above this one that looks like a project, or else the folder itself."""
    folder = folder.resolve()
    for candidate in (folder, *folder.parents):
        if any((candidate / name).exists() for name in ("conf", "pyproject.toml", ".git")):
            return candidate
    return folder


def store_path(root: Path) -> Path:
    return Path(os.environ.get("SWEEP_STORE") or root / "runs").expanduser().resolve()


def is_sweep_file(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")
