"""The source of the program that a command runs, as far as the command itself shows it."""

import os
import re
from pathlib import Path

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
