"""Calling sbatch, and making sense of its refusals. It reports their causes only as text."""

import re
import subprocess

from sweep_tool.errors import SweepError
from sweep_tool.sites.slurm import batch, scheduler
from sweep_tool.spec.schema.executor import Slurm

_TOO_MANY = re.compile(r"MaxSubmit|GrpSubmit|submit limit|Invalid job array|temporarily un", re.I)
# Every refusal by accounting ends with the same sentence, about a "job submit limit". The line before it has the cause.
_CAUSE = re.compile(r"\b(?:QOS|Assoc|Max|Grp)[A-Z]\w+")
_UNREACHABLE = re.compile(r"Unable to contact|timed out|temporarily un|configuration source", re.I)
_REQUEST = re.compile(r"--(?:partition|account|qos|constraint|gres|mem|nodes|cpus-per-task|time)=\S+")
_MOST_SHOWN = 3
_SITE_DEFAULTS = ("account", "partition", "qos", "constraint", "reservation")


def environment(settings: Slurm) -> dict[str, str]:
    """Return sbatch's variables. A site's defaults, such as SBATCH_ACCOUNT, stay unless the sweep sets its own."""
    own = batch.own_options(settings)
    unset = [name for name in _SITE_DEFAULTS if not (own.get(name) or getattr(settings, name, None))]
    return scheduler.clean_environment(keep=[f"SBATCH_{name.upper()}" for name in unset])


def is_too_many(refusal: str) -> bool:
    """Say whether Slurm refused only because of the number of jobs, so that fewer might be accepted."""
    cause = _CAUSE.search(refusal)
    return bool(_TOO_MANY.search(cause[0] if cause else refusal))


def one_line(stderr: str) -> str:
    lines = (re.sub(r"^(sbatch: )?(error: )?", "", line.strip()) for line in stderr.splitlines())
    return "; ".join(filter(None, lines))[:300]


def is_submit_limit(refusal: str) -> bool:
    return is_too_many(refusal) and "submit" in refusal.lower()


def trial(script: str, settings: Slurm, *options: str) -> subprocess.CompletedProcess[str] | None:
    """Ask whether Slurm would take a script. Return None if it does not answer in time."""
    try:
        return subprocess.run(
            ["sbatch", "--test-only", *options],
            input=script,
            env=environment(settings),
            capture_output=True,
            text=True,
            timeout=scheduler.TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        return None


def try_out(scripts: list[str], settings: Slurm) -> list[str]:
    """Raise SweepError for the scripts that Slurm says it would refuse. Return a warning if it does not answer."""
    refusals = []
    for script in scripts:
        tried = trial(script, settings)
        if tried is None or _UNREACHABLE.search(tried.stderr):
            return ["Slurm did not answer, so the requests were not checked against the cluster"]
        if tried.returncode and not is_too_many(tried.stderr):
            request = " ".join(dict.fromkeys(_REQUEST.findall(script)))
            refusals.append(
                f"Slurm would refuse {request}: {one_line(tried.stderr)}; change resources, or conf/executor/slurm.yaml"
            )
        if len(refusals) == _MOST_SHOWN:
            break
    if refusals:
        raise SweepError(*refusals)
    return []
