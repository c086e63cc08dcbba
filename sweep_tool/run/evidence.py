"""Reading what finished runs received, and what the project would give them today."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

from sweep_tool.run.attempt.container import digest_image
from sweep_tool.run.attempt.named_paths import located
from sweep_tool.run.attempt.programs import read_program
from sweep_tool.run.attempt.receipts import with_programs
from sweep_tool.run.attempt.settings_files import digest_settings
from sweep_tool.store.fingerprints import shared_fingerprint
from sweep_tool.store.ledger import Evidence
from sweep_tool.store.ownership import Owner
from sweep_tool.store.receipts import BUILT_IN, Receipt
from sweep_tool.store.records import Ending
from sweep_tool.store.sources import read_sources


def read_evidence(owner: Owner, endings: Iterable[Ending | None], parents: Iterable[str] = ()) -> Evidence:
    """`parents` are for runs of release 0.1, which did not record whose folders they read."""
    project, store = owner.project, owner.project.store
    names = {name for ending in endings if ending for name in ending.receipts}
    receipts = {name: receipt for name in names if (receipt := store.receipts.read(name))}
    own_code = cache(lambda: read_sources(project.root, store.path).code)
    files = {pair for receipt in receipts.values() for pair in receipt.settings.items()}
    parents = {*parents, *(id for receipt in receipts.values() for id in receipt.parents)}
    settings = {(file, digest): _digest_now(project.root / file, digest) for file, digest in files}
    is_mixed = len({each.is_unpacked for each in receipts.values()}) > 1

    def is_up_to_date(receipt: Receipt) -> bool:
        return receipt.project_code == own_code() and all(
            settings[pair] == pair[1] for pair in receipt.settings.items()
        )

    return Evidence(
        receipts=receipts,
        up_to_date={name for name, each in receipts.items() if is_mixed and is_up_to_date(each)},
        foreign={
            name
            for name, each in receipts.items()
            if not project.is_same(each.root, each.project_marks) and each.project_code != own_code()
        },
        settings=settings,
        parents_ended={id: last.ended for id in parents if (last := store.read_or_explain(id).ending)},
        accepted=store.accepted(owner.name).read(),
    )


def with_images(evidence: Evidence) -> Evidence:
    """An image may be slow to look at, and no decision rests on it."""
    images = {image for receipt in evidence.receipts.values() for image, digest in receipt.images.items() if digest}
    return replace(evidence, images={image: digest_image(image) for image in images})


def _digest_now(file: Path, like: str) -> str | None:
    try:
        return digest_settings(file, like)
    except PermissionError:  # a teammate's own file
        return None


def receipt_today(owner: Owner, evidence: Evidence, locations: dict[str, str], image: str | None) -> Receipt:
    """Return a receipt of all that those runs used, as it is now. What is gone or unreadable is left out."""
    root, store, receipts = owner.project.root, owner.project.store, evidence.receipts.values()
    programs = {name for each in receipts for name in each.programs} - {"", BUILT_IN}
    contents = {name: read_program(located(name, locations)) for name in programs}
    touched = {name for each in receipts for name in each.touched}
    data = {name for each in receipts for name in each.data} - touched
    fingerprints = {name: shared_fingerprint(located(name, locations), store, anew=True) for name in data}
    partial = store.partial_data()
    today = Receipt(
        root=str(root),
        launch="today",
        project_code=read_sources(root, store.path).code,
        settings={file: digest for (file, _), digest in evidence.settings.items() if digest},
        data={name: each for name, each in fingerprints.items() if each and each not in partial},
        images={image: digest_image(image)} if image else {},
    )
    return with_programs(today, {name: each for name, each in contents.items() if each is not None}, store)
