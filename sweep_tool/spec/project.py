"""The user's project: where it is, and what its scripts show of themselves."""

import os
import re
from pathlib import Path
from typing import NamedTuple

# Where things are: the project root, its store and the packaged files.

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries conf/ and sweeps/ inside the package; in a checkout they lie beside it.
PACKAGED = _PACKAGE / "packaged" if (_PACKAGE / "packaged").is_dir() else _PACKAGE.parent
MARKS = ("conf", "pyproject.toml", ".git")  # a folder with one of these is a project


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
        if any((candidate / name).exists() for name in MARKS):
            return candidate
    return folder


def store_path(root: Path) -> Path:
    return Path(os.environ.get("SWEEP_STORE") or root / "runs").expanduser().resolve()


def is_sweep_file(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


# The source of the program that a command runs, as far as the command itself shows it.

_MAX_BYTES = 1 << 20


def script_texts(words: list[str], root: Path) -> list[str]:
    """Return the text of each Python script or module that the words name, and of any code given with `-c`."""
    names = [word for word in words if word.endswith(".py")]
    if "-m" in words[:-1]:
        module = words[words.index("-m") + 1].replace(".", "/")
        names += [f"{top}{module}{end}" for top in ("", "src/") for end in (".py", "/__main__.py")]
    texts = [words[words.index("-c") + 1]] if "-c" in words[:-1] else []
    for path in (root / name for name in names):
        if os.path.isfile(path) and os.access(path, os.R_OK):
            with path.open(errors="replace") as file:
                texts.append(file.read(_MAX_BYTES))
    return texts


def may_use_hydra(words: list[str], root: Path) -> bool:
    """Say whether a command's program may be built on Hydra. Its comments and docstrings are no evidence."""
    texts = script_texts(words, root)
    code = (re.sub(r"(?s)(\"{3}|'{3}).*?\1|#[^\n]*", "", text) for text in texts)
    return not texts or any("hydra" in text.lower() for text in code)
