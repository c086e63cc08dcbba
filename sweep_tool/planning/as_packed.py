"""What a sweep found around it on the machine that packed it.

Runs' ids can rest on things that a pack does not carry: variables, the names of data files, or a file with a secret.
So `sweep pack` writes down what planning found, beside the sweep file. Planning uses that for whatever is missing here.
"""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from sweep_tool.errors import Origin
from sweep_tool.text import read_text

_MAX_BYTES = 50 << 20


class Input(BaseModel):
    """The digests of a file under `trainer.inputs`."""

    original: str
    packed: str | None  # of the pack's copy, if it has one


class AsPacked(BaseModel):
    """Paths and patterns are as the sweep file writes them, so that they mean the same on every machine."""

    variables: dict[str, str] = {}
    matches: dict[str, list[str]] = {}  # of `glob`
    texts: dict[str, str] = {}  # of `read`
    inputs: dict[str, Input] = {}


def as_packed_file(sweep_file: Path) -> Path:
    return sweep_file.with_suffix(".as-packed.json")


def read_as_packed(path: Path) -> AsPacked:
    try:
        return AsPacked.model_validate_json(read_text(path, _MAX_BYTES))
    except ValidationError:
        raise Origin(str(path)).error("is damaged; delete it, or unpack the study again in an empty folder") from None
