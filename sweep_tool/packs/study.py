"""What belongs to a study: its sweeps, their launches and the runs that have ended."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sweep_tool.choose.registry import make_plan
from sweep_tool.errors import Origin, SweepError
from sweep_tool.packs.scrubbing import Scrubber, assigned_in, secrets_among
from sweep_tool.planning.plan import Plan
from sweep_tool.spec.project import PACKAGED, AsLaunched, find_root, is_sweep_file
from sweep_tool.spec.secrets import resolved
from sweep_tool.status.view import View
from sweep_tool.store.launches import Launch
from sweep_tool.store.ownership import Owner
from sweep_tool.store.receipts import Receipt
from sweep_tool.store.records import State
from sweep_tool.store.runs import RunRecord
from sweep_tool.store.sources import read_sources
from sweep_tool.store.store import Store


@dataclass(frozen=True, kw_only=True)
class Study:
    store: Store
    plans: list[Plan]  # of the sweep itself, and then of those that it rests on
    launches: list[Launch]
    borrowed: set[str]  # the ids of those launches that belong to other sweeps, and only trained a shared run
    runs: dict[str, RunRecord]  # that have ended, by id
    set_aside: dict[str, str]  # for some of those, the id under which each was trained
    under_way: int  # runs that have begun and not ended
    receipts: dict[str, Receipt]  # by name
    sources: list[Path]  # the project's programs and settings files, relative to it
    ignored: set[Path]  # the files and folders that git ignores, likewise
    links: dict[Path, str]  # the project's links to code, by where they lead

    @property
    def root(self) -> Path:
        return self.plans[0].sweep.root

    def through_a_link(self, path: Path) -> str | None:
        """Return the name in the project of a file that lies elsewhere, if one of its links leads there."""
        return renamed(path, self.links)


def renamed(path: Path, new_names: Mapping[Path, str]) -> str | None:
    """Rename a path by the nearest entry of `new_names` that it lies in. Return None if it lies in none."""
    nearest = next((each for each in (path, *path.parents) if each in new_names), None)
    return str(Path(new_names[nearest], path.relative_to(nearest))) if nearest else None


def gather(view: View) -> Study:
    store, plans = view.store, _related_plans(view.plan)
    owners = [Owner(view.owner.project, plan.sweep.name, plan.sweep.relative_path) for plan in plans]
    launches = {each.id: each for owner in owners for each in (*owner.launches(), *owner.descendant_launches())}
    ids = {row.id for row in view.with_ancestors} | {point.run.id for plan in plans for point in plan.points}
    ids.update(id for owner in owners for launch in owner.launches() for id in launch.wanted())
    set_aside = {id: trained_as for id, trained_as in store.runs_set_aside().items() if trained_as in ids}
    records = {id: store.read(id) for id in sorted(ids.union(set_aside) & store.run_ids())}
    runs = {id: each for id, each in records.items() if each.ending and each.ending.state != State.INTERRUPTED}
    names = {name for record in runs.values() if record.ending for name in record.ending.receipts}
    receipts = {name: receipt for name in sorted(names) if (receipt := store.receipts.read(name))}
    borrowed = {receipt.launch for receipt in receipts.values()} - launches.keys()
    launches |= {launch.id: launch for launch in store.all_launches() if launch.id in borrowed}
    root = view.sweep.root
    sources = read_sources(root, store.path)
    targets = {(root / link).resolve(): link for link in sources.links}
    return Study(
        store=store,
        plans=plans,
        launches=[launch for _, launch in sorted(launches.items()) if launch.is_readable()],
        borrowed=borrowed,
        runs=runs,
        set_aside={id: trained_as for id, trained_as in set_aside.items() if id in runs},
        under_way=sum(bool(record.attempts) for id, record in records.items() if id in ids and id not in runs),
        receipts=receipts,
        sources=list(sources.contents),
        ignored=sources.ignored,
        links={target: link for target, link in targets.items() if not target.is_relative_to(root)},
    )


def expected_file(plan: Plan) -> Path | None:
    """Return the sweep file that `expect` names, if it is in the same project."""
    sweep = plan.sweep
    path = (sweep.path.parent / sweep.spec.expect).resolve() if sweep.spec.expect else None
    return path if path and find_root(path.parent) == sweep.root else None


def _related_plans(first: Plan) -> list[Plan]:
    """Follow `from`, `target.known` and `expect`."""
    plans = [first, *first.ancestors]
    for plan in plans:  # which grows meanwhile
        for path in filter(None, [*plan.sweep.known_paths, expected_file(plan)]):
            if is_sweep_file(path) and all(each.sweep.path != path for each in plans):
                found = make_plan(path, snapshot=AsLaunched(first.sweep.root, {}))
                plans += [found, *found.ancestors]
    return plans


def scrubber_for(study: Study) -> Scrubber:
    """Know every place where the study has been, and the secrets that its runs could have had."""
    places = {str(Path.home()): "home", sys.prefix: "environment", str(PACKAGED.parent): "packages"}
    places |= {str(Path(__file__).parents[1]): "sweep_tool", sys.base_prefix: "environment"}
    for shared in ("/usr", "/usr/local"):  # which every machine has
        places.pop(shared, None)
    places |= {str(target): "linked" for target in study.links}
    launched = [launch.manifest.locations for launch in study.launches]
    for locations in [*launched, *(plan.planner.locations for plan in study.plans)]:
        places |= {place: name for name, place in locations.items()} | {locations["root"]: "root"}
    places |= {receipt.root: "root" for receipt in study.receipts.values()} | {str(study.store.path): "store"}
    addresses = []
    for notify in (plan.sweep.spec.notify for plan in study.plans):
        with suppress(SweepError):  # its variable is not set here
            addresses += [resolved(notify.url, Origin(""))] if notify and notify.url else []
    secrets = secrets_among([*os.environ.items(), *_variables_in_files(study)])
    return Scrubber(places, [*secrets, *(address for address in addresses if "://" in address)])


def _variables_in_files(study: Study) -> Iterator[tuple[str, str]]:
    scripts = (study.root / path for path in study.sources if path.suffix in (".sh", ".bash", ".zsh"))
    for path in (*scripts, *study.root.glob(".env*"), *study.root.glob("*.env")):
        if path.suffix not in (".example", ".sample", ".template"):
            with suppress(OSError):  # it may be a folder, or a teammate's own file
                yield from assigned_in(path.read_bytes())
