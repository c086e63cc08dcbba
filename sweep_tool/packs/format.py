"""What a pack may hold. `docs/sharing.md` describes the format."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

FORMAT = 1

MAX_FILE = 250 << 20  # bytes
MAX_TOTAL = 10 << 30  # bytes, once decompressed
MAX_FILES = 2_000_000

HEADER = "pack.json"
PROJECT, STORE = "project", "runs"  # its two folders
CODE = "code"  # in the store, where the snapshots' copies go
OUTSIDE = "outside"  # in the project, where the files go that the sweep read from elsewhere
DOCUMENTS = ("README.md", "results.csv", "fit.txt", "fit.json", "report.html")

_NAME = r"[^/.\x00-\x1f][^/\x00-\x1f]{0,200}"  # so neither `..` nor a hidden file, such as .git/hooks
_ID = r"[0-9a-f]{16}"
_PATH = rf"{_NAME}(/{_NAME})*"

PLAIN_PATH = re.compile(_PATH)
SNAPSHOT = re.compile(rf"{CODE}/\w+")
IN_AN_ATTEMPT = re.compile(
    r"(claim|end|config(\.\d+)?)\.json|(stdout|stderr)(\.\d+)?\.log|(metrics|wandb|framework)(\.\w+){0,2}\.jsonl"
    r"|packages(\.\d+)?\.txt|settings(\.\w+){1,2}|command\.sh|receipt-\w+|resumed|torn"
)
_IN_THE_STORE = "|".join(
    [
        rf"{_ID}/(result\.json|attempt-[1-9]\d{{0,3}}/({IN_AN_ATTEMPT.pattern})|readings/\w+/{_NAME})",
        r"receipts/\w+\.json",
        rf"set-aside/{_ID}\.{_ID}",
        rf"sweeps/{_NAME}/\d{{8}}-\d{{6}}[\w-]*/(manifest\.json|sweep-files\.json|batch-\d+\.jsonl)",
        rf"sweeps/{_NAME}/(starts|picks|predictions|studies|accepted|descendants)/{_PATH}",
        rf"{SNAPSHOT.pattern}/{_PATH}",
    ]
)
ALLOWED = re.compile(
    "|".join([*map(re.escape, (HEADER, *DOCUMENTS)), f"{PROJECT}/{_PATH}", f"{STORE}/({_IN_THE_STORE})"])
)


@dataclass(frozen=True)
class Header:
    """The file `pack.json`."""

    format: int
    sweep: str
    file: str  # the sweep file, relative to the project
    overrides: list[str] = field(default_factory=list)
    version: str = ""  # of sweep itself


class PackedFile(NamedTuple):
    name: str  # under the pack's one top folder
    content: bytes
    is_executable: bool = False
