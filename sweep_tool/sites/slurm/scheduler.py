"""Questions to Slurm. One that goes unanswered gives None, never a guess."""

import os
import re
import subprocess
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

TIMEOUT = 30
ENDED = frozenset(
    {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"}
)
_REVOKED = "REVOKED"  # in a federation, the copy of a job that another cluster has started

# Inherited from an allocation or a shell profile, these would change a request or filter an answer.
_INTERFERING = re.compile(
    r"(SLURM|SLURMD|SRUN|SBATCH|SALLOC|SQUEUE|SACCT|SCANCEL|SUBMITIT|PMIX?)_|CUDA_VISIBLE_DEVICES"
)
_KEPT = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")


@dataclass(frozen=True)
class SlurmJob:
    id: str
    name: str
    state: str
    reason: str

    @property
    def is_live(self) -> bool:
        return self.state not in ENDED


def clean_environment(keep: Collection[str] = ()) -> dict[str, str]:
    kept = (*_KEPT, *keep)
    return {name: value for name, value in os.environ.items() if name in kept or not _INTERFERING.match(name)}


@contextmanager
def environment(variables: dict[str, str]) -> Iterator[None]:
    """Replace this process's environment within the block, because submitit calls sbatch with it."""
    before = dict(os.environ)
    os.environ.clear()
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def ask(*words: str) -> str | None:
    try:
        return subprocess.run(
            words,
            env=clean_environment(),
            capture_output=True,
            text=True,
            errors="replace",
            check=True,
            timeout=TIMEOUT,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None


class Whose(NamedTuple):
    """Where to look for jobs. Unless it is given one user, squeue fetches every job of the cluster."""

    user: int
    clusters: str | None = None

    @property
    def options(self) -> list[str]:
        return [f"--user={self.user}", *([f"--clusters={self.clusters}"] if self.clusters else [])]


def queue(names: Collection[str], owners: Iterable[Whose]) -> list[SlurmJob] | None:
    """List the jobs with these names. A name finds a job even if its launcher died before noting its id."""
    jobs = []
    for whose in set(owners) if names else ():
        named = f"--name={','.join(sorted(names))}"
        answer = ask("squeue", "-ahr", "-t", "all", *whose.options, named, "-o", "%i|%j|%T|%r")
        if answer is None:
            return None
        jobs += [SlurmJob(*line.split("|", 3)) for line in answer.splitlines() if line.count("|") >= 3]
    return [job for job in jobs if job.state != _REVOKED]


def count_users_jobs() -> int | None:
    answer = ask("squeue", "-ahr", *Whose(os.getuid()).options, "-o", "%T")
    return None if answer is None else sum(state != _REVOKED for state in answer.split())


def past_states(jobs: Collection[str], owners: Iterable[Whose]) -> dict[str, str] | None:
    states: dict[str, str] = {}
    for whose in set(owners):
        answer = ask("sacct", "-nPX", *whose.options, "-j", ",".join(sorted(jobs)), "-o", "JobID,State")
        if answer is None:
            return None
        states.update(each for each in re.findall(r"^([^|\s]+)\|([A-Z_]+)", answer, re.M) if each[1] != _REVOKED)
    return states


def preemption_cancels(partition: str, qos: str) -> bool:
    """Say whether a preempted job is cancelled, and not requeued. Under preempt/qos, the partition has no say."""
    config = show("config")
    if config.get("PreemptType") != "preempt/qos":
        return "CANCEL" in show("partition", partition).get("PreemptMode", "")
    mode = (ask("sacctmgr", "-nP", "show", "qos", qos, "format=PreemptMode") or "").strip().upper()
    return "CANCEL" in (config.get("PreemptMode", "") if mode in ("", "CLUSTER") else mode)


def largest_array(clusters: str | None) -> int:
    first = [f"--clusters={clusters.partition(',')[0]}"] if clusters else []
    return int(show("config", *first).get("MaxArraySize", "1001")) or 1


def show(*words: str) -> dict[str, str]:
    """Return the fields that `scontrol show` prints. The first wins, as a job's comment may hold anything."""
    return dict(reversed(re.findall(r"(?:^|\s)(\w+) *= ?(\S*)", ask("scontrol", "show", *words) or "")))


def seconds_in(text: str) -> float | None:
    """Parse Slurm's `[days-][hours:]minutes:seconds`. Return None for UNLIMITED and the like."""
    match = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", text.strip())
    return match and sum(int(part or 0) * unit for part, unit in zip(match.groups(), (86400, 3600, 60, 1), strict=True))
