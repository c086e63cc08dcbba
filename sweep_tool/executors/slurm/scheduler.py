"""Questions to Slurm. One that goes unanswered gives None, never a guess."""

import os
import re
import subprocess
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

TIMEOUT = 30
ENDED = frozenset(
    {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"}
)

# Inherited from an allocation or a shell profile, these would change a request or filter an answer.
_INTERFERING = re.compile(
    r"(SLURM|SLURMD|SRUN|SBATCH|SALLOC|SQUEUE|SACCT|SCANCEL|SUBMITIT|PMIX?)_|CUDA_VISIBLE_DEVICES"
)
_KEPT = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")


@dataclass(frozen=True)
class Job:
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


def queue(names: Collection[str]) -> list[Job] | None:
    """List the jobs with these names. A name finds a job even if its launcher died before noting its id."""
    answer = ask("squeue", "-ahr", "-t", "all", f"--name={','.join(sorted(names))}", "-o", "%i|%j|%T|%r")
    if answer is None:
        return None
    return [Job(*line.split("|", 3)) for line in answer.splitlines() if line.count("|") >= 3]


def past_states(jobs: Collection[str]) -> dict[str, str] | None:
    answer = ask("sacct", "-nPX", "-j", ",".join(sorted(jobs)), "-o", "JobID,State")
    return None if answer is None else dict(re.findall(r"^([^|\s]+)\|([A-Z_]+)", answer, re.M))


def show(*words: str) -> dict[str, str]:
    """Return the fields that `scontrol show` prints. The first wins, as a job's comment may hold anything."""
    return dict(reversed(re.findall(r"(?:^|\s)(\w+) *= ?(\S*)", ask("scontrol", "show", *words) or "")))


def seconds_in(text: str) -> float | None:
    """Parse Slurm's `[days-][hours:]minutes:seconds`. Return None for UNLIMITED and the like."""
    match = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", text.strip())
    return match and sum(int(part or 0) * unit for part, unit in zip(match.groups(), (86400, 3600, 60, 1), strict=True))
