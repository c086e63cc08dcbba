"""What finished runs received, and what the project holds now. `caveats.py` compares the two."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from sweep_tool.attempt.container import digest_image
from sweep_tool.attempt.provenance.settings_files import digest_settings
from sweep_tool.planning.parent import RUN_ID
from sweep_tool.status.rows import Row
from sweep_tool.store.ownership import Owner
from sweep_tool.store.receipts import Receipt
from sweep_tool.store.sources import read_sources


@dataclass(frozen=True, kw_only=True)
class Evidence:
    receipts: Mapping[str, Receipt] = field(default_factory=dict)  # by name. One that is damaged is left out.
    foreign: Set[str] = frozenset()  # the receipts of runs that another project trained, with other code
    # The digest that each settings file has now, by its path and its digest then. None if it cannot be read.
    settings: Mapping[tuple[str, str], str | None] = field(default_factory=dict)
    images: Mapping[str, str] = field(default_factory=dict)  # likewise; empty for an image that is no file
    parents_ended: Mapping[str, float] = field(default_factory=dict)  # by id
    accepted: Set[str] = frozenset()  # the fingerprints of the caveats that the user has looked at


def read_evidence(owner: Owner, rows: Iterable[Row]) -> Evidence:
    project, store = owner.project, owner.project.store
    names, parents = set(), set()
    for row in rows:
        if ending := row.status.record.ending:
            names.update(ending.receipts)
            parents.add(row.params.get(RUN_ID))
    receipts = {name: receipt for name in names if (receipt := store.receipts.read(name))}
    own_code = cache(lambda: read_sources(project.root, store.path).code)
    files = {pair for receipt in receipts.values() for pair in receipt.settings.items()}
    images = {image for receipt in receipts.values() for image, digest in receipt.images.items() if digest}
    return Evidence(
        receipts=receipts,
        foreign={
            name
            for name, each in receipts.items()
            if not project.is_same(each.root, each.project_marks) and each.project_code != own_code()
        },
        settings={(file, digest): _digest_now(project.root / file, digest) for file, digest in files},
        images={image: digest_image(image) for image in images},
        parents_ended={id: last.ended for id in parents if id and (last := store.read_or_explain(id).ending)},
        accepted=store.accepted(owner.name).read(),
    )


def _digest_now(file: Path, like: str) -> str | None:
    try:
        return digest_settings(file, like)
    except PermissionError:  # a teammate's own file
        return None
